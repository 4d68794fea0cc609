//! `editFile`.

use crate::encoding::Storage;
use crate::{counted, diff, replace};
use combined_mcp_sdk::{Result, bail, files, schema, tool};
use std::io::Read;
use std::time::{Duration, Instant};

/// An edit holds a few copies of the file in the plugin's memory.
const MOST_BYTES: u64 = 48 << 20;
const MOST_EDITED_BYTES: usize = 120 << 20;
/// How the host's error ends if the file is no longer what was read.
const CHANGED: &str = "another program changed it meanwhile";
/// For how long such an edit starts again.
const RETRY_TIME: Duration = Duration::from_secs(3);

#[schema]
pub struct Edit {
    old_string: String,
    new_string: String,
    replace_all: bool,
}

/// Replace exact text in a file and get a short diff. Fails if the text is missing or not unique.
#[tool(short, drop_empty, paths(write(path)))]
pub fn edit_file(
    path: String,
    #[keep_empty] old_string: Option<String>,
    #[keep_empty] new_string: Option<String>,
    /// Several replacements instead, in order, all or nothing
    edits: Option<Vec<Edit>>,
    replace_all: bool,
    /// Such as latin1, if not UTF-8
    encoding: Option<String>,
    /// Only show the diff
    dry_run: bool,
) -> Result<String> {
    let is_blank = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
    let edits = match (old_string, new_string, edits) {
        (Some(old_string), Some(new_string), None) => {
            vec![Edit { old_string, new_string, replace_all }]
        }
        (old, new, Some(edits)) if is_blank(&old) && is_blank(&new) => edits,
        _ => bail!("give either oldString and newString, or edits"),
    };
    let request = Request { path: &path, edits, replace_all, encoding, dry_run };
    let started = Instant::now();
    loop {
        match request.attempt() {
            Err(error) if error.message().is_some_and(|why| why.ends_with(CHANGED)) => {}
            result => return result,
        }
        if started.elapsed() > RETRY_TIME {
            bail!("{path} was not edited, because another program keeps changing it.");
        }
    }
}

struct Request<'a> {
    path: &'a str,
    edits: Vec<Edit>,
    replace_all: bool,
    encoding: Option<String>,
    dry_run: bool,
}

impl Request<'_> {
    fn attempt(&self) -> Result<String> {
        let Self { path, edits, encoding, dry_run, .. } = self;
        let lock = if *dry_run { None } else { Some(files::lock(path)?) };
        let stored = read(path, lock.as_ref())?;
        let storage = Storage::of(&stored, encoding.as_deref())?;
        let mut text = storage.decode(&stored);
        let body = &stored[storage.mark.len()..];
        if !storage.is_utf8() && storage.encode(&text).ok().as_deref() != Some(body) {
            bail!("{path} is not valid {}, so an edit would change other bytes", storage.name());
        }
        let adds_non_ascii = edits.iter().any(|edit| !edit.new_string.is_ascii());
        if adds_non_ascii && encoding.is_none() && std::str::from_utf8(&text).is_err() {
            bail!("{}", crate::encoding::needs_naming(path));
        }

        let mut shown = diff::Diff::default();
        let mut replaced = 0;
        for (index, edit) in edits.iter().enumerate() {
            let all = self.replace_all || edit.replace_all;
            let edited = replace::replace(&text, &edit.old_string, &edit.new_string, all);
            let edited = edited.map_err(|miss| {
                let which =
                    if edits.len() > 1 { format!("edit {}: ", index + 1) } else { String::new() };
                format!("{which}{miss}\n{path} is unchanged.")
            })?;
            shown.add(&text, &edited.first_changes, edited.count);
            replaced += edited.count;
            text = edited.text.into();
        }
        if crate::document::is_notebook(&files::resolve(path)?) {
            crate::document::check_notebook(path, &text)?;
        }
        let edited = storage.file(&text)?;
        if *edited == *stored {
            return Ok(format!("{path} is unchanged: the new text is the same as the old."));
        }
        if edited.len() > MOST_EDITED_BYTES {
            bail!("{path} is unchanged: it would be over {MOST_EDITED_BYTES} bytes.");
        }
        if let Some(lock) = &lock {
            lock.replace(&edited)?;
        }
        let verb = if *dry_run { "Would edit" } else { "Edited" };
        Ok(format!("{verb} {path} ({})\n{}", counted(replaced, "replacement"), shown.finish()))
    }
}

fn read(path: &str, lock: Option<&files::LockedFile>) -> Result<Vec<u8>> {
    let stored = match lock {
        Some(lock) => lock
            .read(MOST_BYTES + 1)?
            .ok_or_else(|| format!("{path}: {}", crate::near::missing(path)))?,
        None => {
            let file = crate::read::open(&files::resolve(path)?);
            let file =
                file.map_err(|error| format!("{path}: {}", error.message().unwrap_or_default()))?;
            let mut stored = Vec::new();
            file.take(MOST_BYTES + 1)
                .read_to_end(&mut stored)
                .map_err(|error| format!("{path}: {error}"))?;
            stored
        }
    };
    if stored.len() as u64 > MOST_BYTES {
        bail!("{path} is over the {MOST_BYTES} bytes that editFile takes");
    }
    Ok(stored)
}
