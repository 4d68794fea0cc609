//! What the decoders share. A decoder is a component that is given one file's bytes and nothing else.

mod pages;
#[cfg(feature = "picture")]
pub mod picture;

pub use bindings::{Guest, Part, Picture, Request, export_decoder};
pub use pages::select_pages;

#[expect(clippy::too_many_arguments, reason = "the code is generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../decoder.wit",
        pub_export_macro: true,
        export_macro_name: "export_decoder",
        default_bindings_module: "::combined_mcp_decoder::bindings",
    });
}

/// The error is a clause that follows the file's name.
pub type Result<T, E = String> = std::result::Result<T, E>;

/// No reply holds more text than this, however small the file that asks for it.
pub const MOST_TEXT_BYTES: usize = 64 << 20;

/// Ends the call with this error, from where none can be returned.
pub fn give_up(reason: &str) -> ! {
    eprintln!("{reason}");
    std::process::exit(1)
}

impl Request {
    /// Refuses the arguments that this kind of file has no use for.
    pub fn check_arguments(&self, kind: &str, known: &[&str]) -> Result<()> {
        let arguments = [
            ("pages", self.pages.is_some(), "PDFs and slides"),
            ("sheet", self.sheet.is_some(), "spreadsheets"),
            ("image", self.image, "PDFs"),
        ];
        for (name, is_given, users) in arguments {
            if is_given && !known.contains(&name) {
                return Err(format!(
                    "{name} is only for {users}, and this is {kind}; leave it out"
                ));
            }
        }
        Ok(())
    }

    /// A first line for a file that is named as another kind of document, and otherwise nothing.
    pub fn note_on_name(&self, kind: &str, own_extension: &str) -> String {
        const DOCUMENTS: [&str; 11] =
            ["pdf", "doc", "docx", "odt", "ppt", "pptx", "odp", "xls", "xlsx", "ods", "ipynb"];
        let extension = self.extension.as_str();
        if DOCUMENTS.contains(&extension) && extension != own_extension {
            format!("[The file is named .{extension} but is {kind}, and was read as that.]\n\n")
        } else {
            String::new()
        }
    }
}
