//! What a scan looks for, and what it keeps of the matches.

use super::bindings::ScanOptions;
use crate::tree_cache::{Blocks, Needle, Summary};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use regex_syntax::ast::{self, Ast};
use std::convert::Infallible;
use std::ops::Range;

pub struct Query {
    pub options: ScanOptions,
    pub matcher: RegexMatcher,
    /// None if the pattern has no word by which a file could be ruled out.
    pub needle: Option<Needle>,
    pub is_multiline: bool,
    /// No line is kept, and no limit ends the scan.
    pub only_counts: bool,
}

impl Query {
    pub fn new(
        options: ScanOptions,
        is_multiline: bool,
        only_counts: bool,
    ) -> Result<Self, String> {
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(options.ignore_case).size_limit(10 << 20);
        // In this order, `$` also matches before a carriage return while lines still end at `\n`.
        builder.multi_line(true).crlf(true);
        let pattern = &options.pattern;
        let pattern = if options.literal { &regex_syntax::escape(pattern) } else { pattern };
        let built = if is_multiline {
            builder.line_terminator(None).build(&with_either_ending(pattern))
        } else {
            builder
                .line_terminator(Some(b'\n'))
                .fixed_strings(options.literal)
                .build(&options.pattern)
        };
        let matcher = built.map_err(|error| {
            let by_line = if is_multiline { "" } else { "by line unless multiline is set, and " };
            format!("pattern: {error}\nMatching is {by_line}without look-around. Set literal to search for plain text.")
        })?;
        let needle = Needle::of(pattern, options.ignore_case);
        Ok(Self { options, matcher, needle, is_multiline, only_counts })
    }

    /// Whether searching the file is sure to give neither a match nor an omission.
    pub fn rules_out(&self, summary: &Summary) -> bool {
        match self.sieve(summary) {
            Some((blocks, needle)) if self.is_multiline => !blocks.hold_together(needle),
            Some((blocks, needle)) => blocks.holding(needle).next().is_none(),
            None => false,
        }
    }

    /// None if the summary says nothing of this query.
    pub fn sieve<'a>(&'a self, summary: &'a Summary) -> Option<(&'a Blocks, &'a Needle)> {
        let Summary::Filtered(blocks) = summary else { return None };
        if blocks.is_foreign_text && !self.options.pattern.is_ascii() {
            return None;
        }
        Some((blocks, self.needle.as_ref()?))
    }
}

/// Lets each line break in the pattern match CRLF too. An invalid pattern is left for the matcher to refuse.
fn with_either_ending(pattern: &str) -> String {
    let Ok(tree) = ast::parse::Parser::new().parse(pattern) else { return pattern.to_owned() };
    let Ok(breaks) = ast::visit(&tree, LineBreaks::default());
    let (mut rewritten, mut copied) = (String::new(), 0);
    for found in breaks {
        rewritten.extend([&pattern[copied..found.start], r"(?:\r?\n)"]);
        copied = found.end;
    }
    rewritten + &pattern[copied..]
}

/// Finds those outside character classes.
#[derive(Default)]
struct LineBreaks(Vec<Range<usize>>);

impl ast::Visitor for LineBreaks {
    type Output = Vec<Range<usize>>;
    type Err = Infallible;

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        if let Ast::Literal(literal) = node
            && literal.c == '\n'
        {
            self.0.push(literal.span.start.offset..literal.span.end.offset);
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }
}
