//! JSON Schemas as constants, in the flat form that strict clients accept.

use serde_json::value::RawValue;

/// JSON text in pieces, which can be joined at compile time.
#[derive(Clone, Copy)]
pub enum Json {
    Text(&'static str),
    Join(&'static [Json]),
    /// Joined with commas.
    List(&'static [Json]),
}

impl Json {
    pub const fn size(self) -> usize {
        self.write(&mut [], 0)
    }

    pub const fn bytes<const SIZE: usize>(self) -> [u8; SIZE] {
        let mut bytes = [0; SIZE];
        self.write(&mut bytes, 0);
        bytes
    }

    /// Returns where the text ends. With an empty buffer it only measures.
    const fn write(self, buffer: &mut [u8], mut at: usize) -> usize {
        match self {
            Self::Text(text) => {
                if !buffer.is_empty() {
                    let (place, _) = buffer.split_at_mut(at).1.split_at_mut(text.len());
                    place.copy_from_slice(text.as_bytes());
                }
                at + text.len()
            }
            Self::Join(parts) | Self::List(parts) => {
                let mut index = 0;
                while index < parts.len() {
                    if index > 0 && matches!(self, Self::List(_)) {
                        at = Self::Text(",").write(buffer, at);
                    }
                    at = parts[index].write(buffer, at);
                    index += 1;
                }
                at
            }
        }
    }
}

/// A type that can be an argument. `#[schema]` implements it for your own.
pub trait Schema {
    /// The members of its schema, without the braces.
    const MEMBERS: Json;
}

/// An argument that takes any JSON value, kept as text.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub struct AnyJson(Box<RawValue>);

impl AnyJson {
    pub fn text(&self) -> &str {
        self.0.get()
    }
}

macro_rules! schemas {
    ($($($ty:ty),+ => $members:literal;)+) => {
        $($(impl Schema for $ty {
            const MEMBERS: Json = Json::Text($members);
        })+)+
    };
}

schemas! {
    String, std::path::PathBuf => r#""type":"string""#;
    bool => r#""type":"boolean""#;
    f32, f64 => r#""type":"number""#;
    i8, i16, i32, i64 => r#""type":"integer""#;
    u8, u16, u64 => r#""type":"integer","minimum":0"#;
    u32, usize => r#""type":"integer","minimum":0,"maximum":4294967295"#;
    std::num::NonZeroU64 => r#""type":"integer","minimum":1"#;
    AnyJson, serde_json::Value => r#""anyOf":[{"type":"string"},{"type":"number"},{"type":"boolean"},{"type":"object"},{"type":"array","items":{}},{"type":"null"}]"#;
}

impl<T: Schema> Schema for Option<T> {
    const MEMBERS: Json = T::MEMBERS;
}

impl<T: Schema> Schema for Vec<T> {
    const MEMBERS: Json =
        Json::Join(&[Json::Text(r#""type":"array","items":{"#), T::MEMBERS, Json::Text("}")]);
}

impl<T: Schema> Schema for std::collections::BTreeMap<String, T> {
    const MEMBERS: Json = Json::Join(&[
        Json::Text(r#""type":"object","additionalProperties":{"#),
        T::MEMBERS,
        Json::Text("}"),
    ]);
}
