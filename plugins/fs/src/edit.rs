//! `editFile`.

use crate::encoding::Storage;
use crate::open::{at, missing, open};
use crate::{counted, diff, document, replace};
use combined_mcp_sdk::transaction::{self, Replacement};
use combined_mcp_sdk::{Error, Result, bail, files, schema, tool};
use std::collections::BTreeMap;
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
    /// Default: the call's path
    path: Option<String>,
    old_string: String,
    new_string: String,
    replace_all: bool,
}

/// Replace exact text in a file and get a short diff. Fails if the text is missing or not unique.
#[tool(short, drop_empty, paths(write(path, edits)))]
pub fn edit_file(
    path: Option<String>,
    #[keep_empty] old_string: Option<String>,
    #[keep_empty] new_string: Option<String>,
    /// Several replacements instead, in order, in one file or many; all or nothing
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
            vec![Edit { path: None, old_string, new_string, replace_all }]
        }
        (old, new, Some(edits)) if is_blank(&old) && is_blank(&new) => edits,
        _ => bail!("give either oldString and newString, or edits"),
    };
    let request = Request {
        files: by_file(path.as_deref(), &edits)?,
        count: edits.len(),
        replace_all,
        encoding,
        dry_run,
    };
    let started = Instant::now();
    loop {
        let attempt = match &request.files[..] {
            [only] => request.edit_one(only),
            _ => request.edit_several(),
        };
        match attempt {
            Err(error) if error.message().is_some_and(|why| why.ends_with(CHANGED)) => {}
            result => return result,
        }
        if started.elapsed() > RETRY_TIME {
            match &request.files[..] {
                [only] => bail!(
                    "{} was not edited, because another program keeps changing it.",
                    only.path
                ),
                _ => {
                    bail!("No file was edited, because another program keeps changing one of them.")
                }
            }
        }
    }
}

/// The edits of one file, each with its number in the call.
struct FileEdits<'a> {
    path: &'a str,
    is_notebook: bool,
    edits: Vec<(usize, &'a Edit)>,
}

/// In the order of their first edits. Two spellings of a path, or a link and its target, are one file.
fn by_file<'a>(default: Option<&'a str>, edits: &'a [Edit]) -> Result<Vec<FileEdits<'a>>> {
    let (mut all, mut places) = (Vec::<FileEdits>::new(), BTreeMap::new());
    for (number, edit) in (1..).zip(edits) {
        let Some(path) = edit.path.as_deref().filter(|path| !path.is_empty()).or(default) else {
            bail!("path is required, either for the call or in each of edits");
        };
        // A path that cannot be resolved is refused later, for the access that is really wanted.
        let real = files::resolve(path).unwrap_or_else(|_| path.to_owned());
        let is_notebook = document::is_notebook(&real);
        let place = *places.entry(real).or_insert(all.len());
        if place == all.len() {
            all.push(FileEdits { path, is_notebook, edits: Vec::new() });
        }
        all[place].edits.push((number, edit));
    }
    Ok(all)
}

struct Request<'a> {
    files: Vec<FileEdits<'a>>,
    /// Of the edits to all files.
    count: usize,
    replace_all: bool,
    encoding: Option<String>,
    dry_run: bool,
}

struct Edited {
    /// None if they are as before.
    contents: Option<Vec<u8>>,
    report: String,
}

impl Request<'_> {
    fn edit_one(&self, file: &FileEdits) -> Result<String> {
        let lock = if self.dry_run { None } else { Some(files::lock(file.path)?) };
        let stored = read(file.path, lock.as_ref())?;
        let edited = self.apply(file, &stored)?;
        if let (Some(lock), Some(contents)) = (&lock, &edited.contents) {
            lock.replace(contents)?;
        }
        Ok(edited.report)
    }

    fn edit_several(&self) -> Result<String> {
        let unchanged =
            |error: Error| format!("{}\nNo file was changed.", error.message().unwrap_or_default());
        let (mut replacements, mut reports, mut size) = (Vec::new(), Vec::new(), 0);
        for file in &self.files {
            // The lock is taken only for its refusals, which are those of a write.
            let lock = if self.dry_run { Ok(None) } else { files::lock(file.path).map(Some) };
            let lock = lock.map_err(|error| unchanged(error.into()))?;
            let old = read(file.path, lock.as_ref()).map_err(unchanged)?;
            let Edited { contents, report } = self.apply(file, &old).map_err(unchanged)?;
            reports.push(report.trim_end().to_owned());
            let Some(new) = contents else { continue };
            size += old.len().max(new.len());
            if size > MOST_EDITED_BYTES {
                bail!("No file was changed: together they have over {MOST_EDITED_BYTES} bytes.");
            }
            replacements.push(Replacement { path: file.path.to_owned(), old, new });
        }
        if !self.dry_run {
            transaction::replace_all(&replacements).map_err(|error| {
                match error.ends_with(CHANGED) {
                    true => error,
                    false => format!("The edit was given up as a whole. {error}"),
                }
            })?;
        }
        let files = counted(replacements.len(), "file");
        Ok(format!("{} {files}.\n\n{}\n", self.verb(), reports.join("\n\n")))
    }

    fn verb(&self) -> &'static str {
        if self.dry_run { "Would edit" } else { "Edited" }
    }

    fn apply(&self, file: &FileEdits, stored: &[u8]) -> Result<Edited> {
        let FileEdits { path, is_notebook, edits } = file;
        let storage = Storage::of(stored, self.encoding.as_deref())?;
        let mut text = storage.decode(stored);
        let body = &stored[storage.mark.len()..];
        if !storage.is_utf8() && storage.encode(&text).ok().as_deref() != Some(body) {
            bail!("{path} is not valid {}, so an edit would change other bytes", storage.name());
        }
        let adds_non_ascii = edits.iter().any(|(_, edit)| !edit.new_string.is_ascii());
        if adds_non_ascii && self.encoding.is_none() && std::str::from_utf8(&text).is_err() {
            bail!("{}", crate::encoding::needs_naming(path));
        }

        let mut shown = diff::Diff::default();
        let mut replaced = 0;
        for (number, edit) in edits {
            let all = self.replace_all || edit.replace_all;
            let edited = replace::replace(&text, &edit.old_string, &edit.new_string, all);
            let edited = edited.map_err(|miss| {
                let which = if self.count > 1 { format!("edit {number}: ") } else { String::new() };
                format!("{which}{miss}\n{path} is unchanged.")
            })?;
            shown.add(&text, &edited.first_changes, edited.count);
            replaced += edited.count;
            text = edited.text.into();
        }
        if *is_notebook {
            document::check_notebook(path, &text)?;
        }
        let edited = if storage.is_utf8() && storage.mark.is_empty() {
            text.into_owned()
        } else {
            storage.file(&text)?.into_owned()
        };
        if edited == stored {
            let report = format!("{path} is unchanged: the new text is the same as the old.");
            return Ok(Edited { contents: None, report });
        }
        if edited.len() > MOST_EDITED_BYTES {
            bail!("{path} is unchanged: it would be over {MOST_EDITED_BYTES} bytes.");
        }
        let (verb, replaced) = (self.verb(), counted(replaced, "replacement"));
        Ok(Edited {
            contents: Some(edited),
            report: format!("{verb} {path} ({replaced})\n{}", shown.finish()),
        })
    }
}

fn read(path: &str, lock: Option<&files::LockedFile>) -> Result<Vec<u8>> {
    let stored = match lock {
        Some(lock) => lock.read(MOST_BYTES + 1)?.ok_or_else(|| missing(path))?,
        None => {
            let (file, mut stored) = open(path, 0)?;
            stored.reserve_exact(file.size.min(MOST_BYTES) as usize + 1);
            file.take(MOST_BYTES + 1).read_to_end(&mut stored).map_err(at(path))?;
            stored
        }
    };
    if stored.len() as u64 > MOST_BYTES {
        bail!("{path} is over the {MOST_BYTES} bytes that editFile takes");
    }
    Ok(stored)
}
