//! Naming a command, or a part of one, in a file or a folder.

use sha2::{Digest, Sha256};

pub fn digest(words: &[String]) -> String {
    hex::encode(&Sha256::digest(words.join("\0"))[..8])
}
