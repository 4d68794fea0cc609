//! Which changes to a git config are harmless. The keys are listed, so a new one is refused.

use crate::repository::config;
use std::collections::HashSet;

/// A larger config is not vetted.
pub const MOST_BYTES: u64 = 16 << 20;

/// `*` stands for a subsection, or for any name at the end. `rebase` is not here whole, since its
/// `instructionFormat` can add `exec` lines to the user's next rebase.
const HARMLESS: &str = "\
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase \
    core.precomposeunicode core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath \
    core.sparsecheckout core.sparsecheckoutcone core.longpaths core.compression core.abbrev \
    core.commentchar core.untrackedcache core.splitindex core.preloadindex core.whitespace \
    core.sharedrepository core.commitgraph core.multipackindex core.trustctime core.fsync \
    extensions.objectformat extensions.refstorage extensions.worktreeconfig \
    extensions.relativeworktrees extensions.preciousobjects \
    user.* author.* committer.* color.* color.*.* advice.* status.* log.* index.* pack.* \
    rebase.autostash rebase.autosquash rebase.updaterefs rebase.stat rebase.forkpoint \
    rebase.backend rebase.missingcommitscheck rebase.abbreviatecommands rebase.rebasemerges \
    gc.pruneexpire gc.reflogexpire gc.reflogexpireunreachable gc.autopacklimit gc.writecommitgraph \
    core.excludesfile core.bigfilethreshold core.checkstat commit.template diff.context \
    apply.whitespace stash.* grep.* transfer.fsckobjects receive.fsckobjects protocol.version \
    uploadpack.allowanysha1inwant submodule.alternatelocation submodule.alternateerrorstrategy \
    rerere.* feature.* column.* i18n.* init.defaultbranch \
    branch.autosetupmerge branch.autosetuprebase branch.sort branch.*.merge branch.*.rebase \
    branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base \
    remote.*.fetch remote.*.push remote.*.tagopt remote.*.mirror remote.*.prune remote.*.prunetags \
    remote.*.promisor remote.*.partialclonefilter remote.*.followremotehead remote.*.gh-resolved \
    submodule.active submodule.recurse submodule.*.active submodule.*.branch submodule.*.ignore \
    submodule.*.shallow submodule.*.fetchrecursesubmodules \
    pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune \
    fetch.prunetags fetch.recursesubmodules fetch.fsckobjects fetch.writecommitgraph \
    merge.ff merge.conflictstyle merge.renames merge.renamelimit merge.autostash merge.log \
    diff.renames diff.renamelimit diff.algorithm diff.colormoved diff.noprefix diff.submodule \
    diff.mnemonicprefix diff.ignoresubmodules blame.ignorerevsfile checkout.defaultremote \
    commit.gpgsign commit.verbose commit.cleanup tag.gpgsign tag.sort gc.auto gc.autodetach \
    maintenance.auto maintenance.strategy receive.denycurrentbranch receive.denynonfastforwards \
    receive.denydeletes http.receivepack http.postbuffer uploadpack.allowfilter \
    lfs.repositoryformatversion lfs.*.access lfs.*.locksverify";

/// Their value is a remote's name or URL.
const REMOTES: &str = "remote.*.url remote.*.pushurl remote.pushdefault submodule.*.url \
    branch.*.remote branch.*.pushremote extensions.partialclone";

/// Keys that could name a program, with the values that do not, or that name git-lfs.
const HARMLESS_VALUES: &[(&str, &[&str])] = &[
    ("core.hookspath", &["/dev/null"]),
    ("core.fsmonitor", &["false"]),
    ("core.editor", &["true", ":"]),
    ("core.pager", &["cat", ""]),
    ("submodule.*.update", &["checkout", "rebase", "merge", "none"]),
    ("filter.lfs.clean", &["git-lfs clean -- %f"]),
    ("filter.lfs.smudge", &["git-lfs smudge -- %f", "git-lfs smudge --skip -- %f"]),
    ("filter.lfs.process", &["git-lfs filter-process", "git-lfs filter-process --skip"]),
    ("filter.lfs.required", &["true", "false"]),
];

#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct Entry {
    /// As `git config --list` prints it.
    pub key: String,
    pub value: String,
}

impl From<&config::Entry> for Entry {
    fn from(entry: &config::Entry) -> Self {
        let value = entry.value_text().unwrap_or("true".into());
        Self { key: entry.key_text().into_owned(), value: value.into_owned() }
    }
}

#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub enum Harm {
    Entry(Entry),
    Unreadable,
}

/// Checks what `new` has and `old` lacks. `may_check_out_in` judges a `core.worktree`.
pub fn vet(old: &[u8], new: &[u8], may_check_out_in: impl Fn(&str) -> bool) -> Result<(), Harm> {
    let old: HashSet<_> = plain_entries(old).unwrap_or_default().into_iter().collect();
    let new = plain_entries(new).ok_or(Harm::Unreadable)?;
    for added in new.iter().filter(|entry| !old.contains(entry)) {
        let entry = Entry::from(added);
        let is_allowed = if entry.key == "core.worktree" {
            // If it is not UTF-8, the text names another folder than the one that git would use.
            let exact = added.value.as_deref().and_then(|value| str::from_utf8(value).ok());
            exact.is_some_and(&may_check_out_in)
        } else {
            is_harmless(&entry)
        };
        if !is_allowed {
            return Err(Harm::Entry(entry));
        }
    }
    Ok(())
}

/// None for whatever git refuses, and for oddities that another git might read in another way.
fn plain_entries(bytes: &[u8]) -> Option<Vec<config::Entry>> {
    let is_odd = |(at, byte): (usize, &u8)| match byte {
        b'\r' => bytes.get(at + 1) != Some(&b'\n'),
        _ => b"\0\x0B\x0C".contains(byte),
    };
    if bytes.iter().enumerate().any(is_odd) {
        return None;
    }
    let parsed = config::parse(bytes);
    parsed.is_whole.then_some(parsed.entries)
}

fn is_harmless(Entry { key, value }: &Entry) -> bool {
    let is_among = |patterns: &str| patterns.split_whitespace().any(|pattern| fits(pattern, key));
    // `HELPER::ADDRESS` and an unknown scheme both run `git-remote-HELPER`.
    let is_plain_remote = match value.split_once("://") {
        Some((scheme, _)) => ["https", "http", "ssh", "git", "file", "git+ssh"].contains(&scheme),
        None => !value.contains("::") && !value.starts_with('-'),
    };
    is_among(HARMLESS)
        || is_among(REMOTES) && is_plain_remote
        || HARMLESS_VALUES
            .iter()
            .any(|(pattern, values)| fits(pattern, key) && values.contains(&&**value))
}

fn fits(pattern: &str, key: &str) -> bool {
    /// The section, the subsection if there is one, and the name.
    fn parts(key: &str) -> Option<[Option<&str>; 3]> {
        let (section, rest) = key.split_once('.')?;
        Some(match rest.rsplit_once('.') {
            Some((subsection, name)) => [Some(section), Some(subsection), Some(name)],
            None => [Some(section), None, Some(rest)],
        })
    }
    let (Some(pattern), Some(key)) = (parts(pattern), parts(key)) else { return false };
    pattern
        .into_iter()
        .zip(key)
        .all(|(want, got)| want == got || want == Some("*") && got.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_keys_and_values_may_be_added() {
        let passes = |old: &str, new: &str| vet(old.as_bytes(), new.as_bytes(), |_| false).is_ok();
        assert!(passes("", "[remote \"a.b\"]\nurl = git@host:r\n[user]\nname = A"));
        assert!(passes("[core]\npager = less", "[core]\npager = less\nbare = false"));
        for harmful in [
            "[core]fsmonitor = x",
            "[user]name = a\n[",
            "[CORE]\nsshCommand = x",
            "[user] name = a\n[include]\npath = x",
            "[remote \"a\"]\nurl = ext::sh",
            "[remote.a]\nuploadpack = x",
            "[submodule \"a\"]\nupdate = !x",
            "[alias]\nst = status",
            "[core]\nworktree = /",
            "[user]\nname = a\r[core]pager = x",
        ] {
            assert!(!passes("[core]\npager = less", harmful), "{harmful}");
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_are_told_apart() {
        let old = b"[core]pager = \xFE";
        assert_eq!(vet(old, old, |_| true), Ok(()));
        assert!(vet(old, b"[core]pager = \xFF", |_| true).is_err());
        assert!(vet(b"", b"[core]worktree = \xFF", |_| true).is_err());
    }
}
