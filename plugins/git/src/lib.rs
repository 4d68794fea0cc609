//! The git tools. They drive the user's own `git`, which the host confines to this plugin's grants.

mod change;
mod commit;
mod index;
mod inspect;
mod narrowing;
mod output;
mod progress;
mod repository;
mod staging;
mod status;
mod switch;

combined_mcp_sdk::plugin! {
    tools: [
        inspect::git_status,
        inspect::git_diff,
        change::git_commit,
        inspect::git_log,
        change::git_branch,
        inspect::git_show,
        change::git_stage,
    ],
}
