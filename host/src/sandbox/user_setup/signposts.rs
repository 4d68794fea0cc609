//! The folders above a hosted server's grants, as it may list them: each holds only the next on the
//! way. A server that was told to use `/` lists them all before it makes a file, and Landlock could
//! allow that only with all that is below them.

use super::private_home::PrivateHome;
use crate::sandbox::draft::Draft;

pub fn put_up(draft: &mut Draft, home: &PrivateHome) {
    let folders = draft.grants.folders.iter().filter(|folder| folder.is_folder);
    let paths: Vec<_> = folders.filter_map(|folder| folder.path.to_str()).collect();
    if paths.is_empty() {
        return;
    }
    // The home is the same in every project, and the grants are not.
    let top = format!("signposts/{:.16}", blake3::hash(paths.join("\0").as_bytes()).to_hex());
    for path in paths {
        home.fixed.create_folder(&format!("{top}{path}"));
    }
    draft.policy.signposts = Some(home.fixed.path.join(top));
}
