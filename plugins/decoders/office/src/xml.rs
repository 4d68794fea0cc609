//! XML by local names, as a stream or as a tree. Entities that a document defines are never expanded.

use combined_mcp_decoder::Result;
use quick_xml::Reader;
use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesStart, Event};
use std::borrow::Cow;
use std::str::FromStr;

/// The readers recurse, and so are bounded by this.
const MOST_DEPTH: usize = 200;
const MOST_NODES: usize = 4_000_000;

pub struct Tag<'a> {
    start: BytesStart<'a>,
    /// Where the name lies, after its prefix.
    name: std::ops::Range<usize>,
}

impl<'a> Tag<'a> {
    fn new(start: BytesStart<'a>) -> Self {
        let whole = start.name().0;
        let after_prefix = whole.bytes().position(|byte| byte == b':').map_or(0, |at| at + 1);
        let name = after_prefix..whole.len();
        Self { start, name }
    }

    pub fn name(&self) -> &str {
        &self.start[self.name.clone()]
    }

    /// By local name, and not yet unescaped.
    pub fn raw_attributes(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.all_attributes().map(|one| (one.key.local_name().into_inner(), one.value))
    }

    fn all_attributes(&self) -> impl Iterator<Item = Attribute<'_>> {
        let mut attributes = self.start.attributes();
        attributes.with_checks(false);
        attributes.map_while(Result::ok)
    }

    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        let (_, value) = self.raw_attributes().find(|(key, _)| *key == name)?;
        Some(if value.contains('&') { unescape(&value).ok()?.into_owned().into() } else { value })
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.trim().parse().ok()
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name).is_some_and(|found| found == value)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| matches!(&*value, "1" | "true" | "on"))
    }

    /// `r:id`, which may stand beside a plain `id`.
    pub fn relationship_id(&self) -> Option<Cow<'_, str>> {
        Some(self.all_attributes().find(|one| one.key.0.ends_with(":id"))?.value)
    }
}

pub enum Token<'a> {
    Open(Tag<'a>),
    Text(Cow<'a, str>),
    Close,
    End,
}

pub struct Stream<'a> {
    reader: Reader<&'a [u8]>,
    depth: usize,
    /// The last tag closed itself.
    owes_close: bool,
}

impl<'a> Stream<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut reader = Reader::from_str(text);
        reader.config_mut().check_end_names = false;
        Self { reader, depth: 0, owes_close: false }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Token<'a>> {
        if std::mem::take(&mut self.owes_close) {
            self.depth -= 1;
            return Ok(Token::Close);
        }
        loop {
            return Ok(match self.reader.read_event().map_err(damaged)? {
                Event::Start(_) if self.depth >= MOST_DEPTH => {
                    return Err(format!("its XML is nested more than {MOST_DEPTH} deep"));
                }
                Event::Start(start) => {
                    self.depth += 1;
                    Token::Open(Tag::new(start))
                }
                Event::Empty(start) => {
                    (self.depth, self.owes_close) = (self.depth + 1, true);
                    Token::Open(Tag::new(start))
                }
                Event::End(_) => {
                    self.depth = self.depth.saturating_sub(1);
                    Token::Close
                }
                Event::Text(text) => Token::Text(text.into_inner()),
                Event::CData(text) => Token::Text(text.into_inner()),
                Event::GeneralRef(name) => Token::Text(match name.resolve_char_ref() {
                    Ok(Some(character)) => character.to_string().into(),
                    _ => {
                        resolve_xml_entity(&name).map_or(format!("&{};", &*name).into(), Cow::from)
                    }
                }),
                Event::Eof if self.depth > 0 => {
                    return Err("the file is damaged: its XML ends too early".to_owned());
                }
                Event::Eof => Token::End,
                _ => continue,
            });
        }
    }

    /// The next tag that opens, at any depth.
    pub fn next_tag(&mut self) -> Result<Option<Tag<'a>>> {
        loop {
            match self.next()? {
                Token::Open(tag) => return Ok(Some(tag)),
                Token::End => return Ok(None),
                _ => {}
            }
        }
    }

    /// The next tag that opens in the current element. The one before must have been read to its end.
    pub fn next_child(&mut self) -> Result<Option<Tag<'a>>> {
        loop {
            match self.next()? {
                Token::Open(tag) => return Ok(Some(tag)),
                Token::Close | Token::End => return Ok(None),
                Token::Text(_) => {}
            }
        }
    }

    /// All the text up to the end of the current element.
    pub fn text(&mut self) -> Result<Cow<'a, str>> {
        let (depth, mut all) = (self.depth, Cow::Borrowed(""));
        while self.depth >= depth {
            match self.next()? {
                Token::Text(text) if all.is_empty() => all = text,
                Token::Text(text) => all.to_mut().push_str(&text),
                Token::End => break,
                _ => {}
            }
        }
        Ok(all)
    }

    /// Passes over the element that `tag` has just opened, and gives the XML inside it.
    pub fn skip(&mut self, tag: &Tag) -> Result<Cow<'a, str>> {
        self.depth -= 1;
        if std::mem::take(&mut self.owes_close) {
            return Ok(Cow::Borrowed(""));
        }
        Ok(self.reader.read_text(tag.start.name()).map_err(damaged)?.into_inner())
    }

    /// The element that `tag` has just opened.
    pub fn element(&mut self, tag: Tag<'a>) -> Result<Element<'a>> {
        self.counted_element(tag, &mut 0)
    }

    fn counted_element(&mut self, tag: Tag<'a>, count: &mut usize) -> Result<Element<'a>> {
        let mut nodes = Vec::new();
        loop {
            *count += 1;
            if *count > MOST_NODES {
                return Err(format!("its XML has more than the {MOST_NODES} nodes that are read"));
            }
            match self.next()? {
                Token::Open(tag) => nodes.push(Node::Element(self.counted_element(tag, count)?)),
                Token::Text(text) => nodes.push(Node::Text(text)),
                Token::Close | Token::End => return Ok(Element { tag, nodes }),
            }
        }
    }
}

fn damaged(error: quick_xml::Error) -> String {
    format!("the file is damaged: its XML is not valid: {error}")
}

pub enum Node<'a> {
    Element(Element<'a>),
    Text(Cow<'a, str>),
}

pub struct Element<'a> {
    tag: Tag<'a>,
    pub nodes: Vec<Node<'a>>,
}

impl<'a> std::ops::Deref for Element<'a> {
    type Target = Tag<'a>;

    fn deref(&self) -> &Tag<'a> {
        &self.tag
    }
}

/// An empty text gives an element with nothing in it.
pub fn parse(text: &str) -> Result<Element<'_>> {
    let mut stream = Stream::new(text);
    match stream.next_tag()? {
        Some(root) => stream.element(root),
        None => Ok(Element { tag: Tag::new(BytesStart::new("")), nodes: Vec::new() }),
    }
}

impl Element<'_> {
    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.nodes.iter().filter_map(|node| match node {
            Node::Element(element) => Some(element),
            Node::Text(_) => None,
        })
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children().filter(move |child| child.name() == name)
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children().find(|child| child.name() == name)
    }

    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |parent, name| parent.child(name))
    }

    /// The `val` attribute of a child, which is how Office stores a setting.
    pub fn setting(&self, name: &str) -> Option<Cow<'_, str>> {
        self.child(name)?.get("val")
    }

    /// The first of this name, at any depth.
    pub fn find(&self, name: &str) -> Option<&Self> {
        self.children()
            .find_map(|child| if child.name() == name { Some(child) } else { child.find(name) })
    }

    /// All of this name at any depth, but not those inside them.
    pub fn find_all(&self, name: &str) -> Vec<&Self> {
        let mut found = Vec::new();
        for child in self.children() {
            if child.name() == name {
                found.push(child);
            } else {
                found.append(&mut child.find_all(name));
            }
        }
        found
    }

    pub fn text(&self) -> Cow<'_, str> {
        match &self.nodes[..] {
            [Node::Text(text)] => Cow::Borrowed(text),
            nodes => nodes
                .iter()
                .map(|node| match node {
                    Node::Element(element) => element.text(),
                    Node::Text(text) => Cow::Borrowed(&**text),
                })
                .collect::<String>()
                .into(),
        }
    }
}

/// A style after those that it is based on. They may form a circle, so there is a limit.
pub fn ancestry<'e>(
    style: &'e Element<'e>,
    parent: impl Fn(&'e Element<'e>) -> Option<&'e Element<'e>>,
) -> impl Iterator<Item = &'e Element<'e>> {
    let line = std::iter::successors(Some(style), |style| parent(style)).take(16);
    line.collect::<Vec<_>>().into_iter().rev()
}
