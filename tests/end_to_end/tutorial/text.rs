//! The code blocks of `docs/tutorial.md`, in order.

use std::collections::VecDeque;
use std::fs;

use crate::harness::repository;

pub(super) struct Tutorial(VecDeque<Block>);

pub(super) struct Block {
    language: String,
    /// The paragraph above it.
    introduction: String,
    pub text: String,
}

impl Tutorial {
    pub(super) fn read() -> Self {
        let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
        let parts: Vec<_> = page.split("\n```").collect();
        let blocks = parts.chunks_exact(2).map(|pair| {
            let (language, text) = pair[1].split_once('\n').unwrap();
            Block {
                language: language.into(),
                introduction: pair[0].trim().rsplit("\n\n").next().unwrap().into(),
                text: format!("{text}\n"),
            }
        });
        Self(blocks.collect())
    }

    #[track_caller]
    pub(super) fn next(&mut self, language: &str) -> Block {
        let block = self.0.pop_front().expect("the tutorial has another block");
        assert_eq!(block.language, language, "{}", block.text);
        block
    }

    /// The lines of the next block, which are commands.
    #[track_caller]
    pub(super) fn commands<const N: usize>(&mut self) -> [String; N] {
        let lines: Vec<_> = self.next("sh").text.lines().map(String::from).collect();
        lines.try_into().expect("as many as the test runs")
    }

    #[track_caller]
    pub(super) fn finish(self) {
        let rest: Vec<_> = self.0.iter().map(|block| &block.text).collect();
        assert!(rest.is_empty(), "the test does not follow {rest:?}");
    }
}

impl Block {
    /// The last name in backticks above it.
    pub(super) fn file(&self) -> &str {
        let name = self.introduction.rsplit('`').nth(1);
        name.expect("the text above a change names its file")
    }

    /// A diff must fit in exactly one place. Anything else goes at the end.
    #[track_caller]
    pub(super) fn apply_to(&self, text: &str) -> String {
        if self.language != "diff" {
            return format!("{text}\n{}", self.text);
        }
        let without = |mark: char| -> String {
            let lines = self.text.split_inclusive('\n');
            (lines
                .filter(|line| !line.starts_with(mark))
                .map(|line| &line[1..]))
            .collect()
        };
        let (old, new) = (without('+'), without('-'));
        assert_eq!(text.matches(&old).count(), 1, "{old}in:\n{text}");
        text.replace(&old, &new)
    }
}
