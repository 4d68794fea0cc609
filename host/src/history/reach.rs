//! What one caller may see of the history, and may restore: what its tools could read and write now.

use crate::auth::Caller;
use crate::grants::Grants;
use crate::guard::{Guard, Guarded};
use crate::journal::{Change, Step};
use crate::paths::is_within;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub struct Reach {
    /// None for the user, at the command line, whom no grant binds.
    caller: Option<String>,
    families: Vec<Member>,
}

/// A family that the caller may use.
struct Member {
    grants: Arc<Grants>,
    may_write: bool,
    guard: OnceLock<Guard>,
}

/// Whether a family's tools read and write any file that they are asked to. Another family's grants
/// give a caller only what that family chooses to do.
pub fn is_general(grants: &Grants) -> bool {
    grants.is_shell() || grants.scratch.is_some() && grants.programs.is_empty()
}

/// The folders of the user's that a family may change.
pub fn roots(grants: &Grants) -> impl Iterator<Item = PathBuf> {
    grants.writable().filter(|root| Some(*root) != grants.scratch.as_deref()).map(Path::to_owned)
}

impl Member {
    fn may_write(&self, real: &Path) -> bool {
        self.may_write
            && self.grants.may_read(real)
            && self.grants.folder_of(real).is_some_and(|folder| folder.writable)
    }

    fn made(&self, families: &[String]) -> bool {
        families.contains(&self.grants.grantee.family)
    }

    fn guard(&self) -> &Guard {
        self.guard.get_or_init(|| {
            let (grants, survey) = (&self.grants, self.grants.fresh_survey());
            if is_general(grants) && !grants.is_shell() {
                return survey.guard.clone();
            }
            grants.guard_for_commands(&survey)
        })
    }
}

impl Reach {
    pub fn of_user(families: impl Iterator<Item = Arc<Grants>>) -> Self {
        let member = |grants| Member { grants, may_write: true, guard: OnceLock::new() };
        Self { caller: None, families: families.map(member).collect() }
    }

    pub fn of_caller(caller: &Caller, families: &[Arc<Grants>]) -> Self {
        let member = |grants: &Arc<Grants>| {
            let name = &grants.grantee.family;
            let may_write = caller.missing_scope(name, false).is_none();
            // The shell's read-only tools show processes, not files.
            let may_read = may_write || caller.may_read(name) && !grants.is_shell();
            may_read.then(|| Member { grants: grants.clone(), may_write, guard: OnceLock::new() })
        };
        Self {
            caller: Some(caller.id.clone()),
            families: families.iter().filter_map(member).collect(),
        }
    }

    pub fn is_user(&self) -> bool {
        self.caller.is_none()
    }

    /// Whether it may list, or undo, anything at all.
    pub fn is_of_use(&self, read_only: bool) -> bool {
        self.families.iter().any(|member| read_only || member.may_write)
    }

    pub fn may_read_contents(&self, real: &Path) -> bool {
        let mut general = self.families.iter().filter(|member| is_general(&member.grants));
        self.is_user() || general.any(|member| member.grants.may_read(real))
    }

    /// `made_by` are the families whose step it is.
    pub fn may_see(&self, real: &Path, made_by: &[String]) -> bool {
        self.may_read_contents(real)
            || self
                .families
                .iter()
                .any(|member| member.made(made_by) && member.grants.may_read(real))
    }

    fn writers(&self, real: &Path, made_by: &[String]) -> impl Iterator<Item = &Member> {
        // The file tools may not write in a git folder.
        let is_in_git = real.iter().any(|name| name.eq_ignore_ascii_case(".git"));
        self.families.iter().filter(move |member| {
            let grants = &member.grants;
            let is_able = grants.is_shell() || is_general(grants) && !is_in_git;
            (is_able || member.made(made_by)) && member.may_write(real)
        })
    }

    pub fn may_write(&self, real: &Path, made_by: &[String]) -> bool {
        self.is_user() || self.writers(real, made_by).next().is_some()
    }

    /// Why none of the caller's tools could put a file, or a link, there.
    pub fn guarded(&self, real: &Path, is_link: bool, made_by: &[String]) -> Option<Guarded> {
        let mut members: Vec<_> = self.writers(real, made_by).collect();
        if members.is_empty() {
            members.extend(self.families.first());
        }
        let classify = if is_link { Guard::classify_link } else { Guard::classify };
        let mut why = None;
        for member in members {
            // One family that could is enough.
            why = Some(classify(member.guard(), real)?);
        }
        why
    }

    /// The grants of the shell, or of whatever comes closest.
    pub fn widest(&self) -> Arc<Grants> {
        let shell = self.families.iter().find(|member| member.grants.is_shell());
        shell.or(self.families.first()).map(|member| member.grants.clone()).unwrap_or_default()
    }

    pub fn roots(&self) -> Vec<PathBuf> {
        self.families.iter().flat_map(|member| roots(&member.grants)).collect()
    }

    /// The changes that it may know of. With `within`, only those at or below these paths.
    pub fn visible(&self, step: &Step, within: &[PathBuf]) -> Vec<Change> {
        let mut changes = step.changes();
        changes.retain(|change| {
            let is_asked_for =
                within.is_empty() || within.iter().any(|path| is_within(change.path(), path));
            is_asked_for && self.may_see(change.path(), &step.label.families)
        });
        changes
    }

    pub fn sees(&self, step: &Step) -> bool {
        !self.visible(step, &[]).is_empty() || self.sees_empty(step)
    }

    /// Whether it is shown a step that has no changes to show.
    pub fn sees_empty(&self, step: &Step) -> bool {
        let is_notable = step.label.undo.is_some() || step.unrecorded() > 0;
        is_notable && self.sees_subject(step) && step.changes().is_empty()
    }

    /// Another caller's command may name what this one may not know.
    pub fn sees_subject(&self, step: &Step) -> bool {
        self.caller.as_ref().is_none_or(|caller| *caller == step.label.caller)
    }
}
