//! A YAML document as a tree whose nodes know their lines.

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::error::Result;
use crate::file::File;

/// An `environment.yml` needs four levels.
const DEEPEST_NESTING: usize = 32;

pub struct Node {
    pub line: usize,
    pub value: Value,
}

pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    /// Never expanded, since a few lines of aliases can stand for gigabytes.
    Alias,
}

/// The file's first document, or `None` if it has none.
pub fn parse(file: &File) -> Result<Option<Node>> {
    next_node(&mut Parser::new_from_str(&file.text), file, 0)
}

/// `None` at the end of the enclosing list or map.
fn next_node<'a>(
    parser: &mut Parser<'a, StrInput<'a>>,
    file: &File,
    depth: usize,
) -> Result<Option<Node>> {
    while let Some(event) = parser.next_event() {
        let (event, span) = event.map_err(|error| {
            file.line(error.marker().line()).error(format!("invalid YAML: {}", error.info()))
        })?;
        let line = span.start.line();
        if depth > DEEPEST_NESTING {
            return Err(file.line(line).error(format!("it is nested over {DEEPEST_NESTING} deep")));
        }
        let mut children = || {
            std::iter::from_fn(|| next_node(parser, file, depth + 1).transpose())
                .collect::<Result<Vec<_>>>()
        };
        let value = match event {
            Event::Nothing | Event::StreamStart | Event::DocumentStart(_) => continue,
            Event::SequenceEnd | Event::MappingEnd | Event::DocumentEnd | Event::StreamEnd => break,
            Event::Alias(_) => Value::Alias,
            Event::Scalar(text, ScalarStyle::Plain, ..) if matches!(&*text, "" | "~" | "null") => {
                Value::Null
            }
            Event::Scalar(text, ..) => Value::Text(text.into_owned()),
            Event::SequenceStart(..) => Value::List(children()?),
            Event::MappingStart(..) => {
                let mut nodes = children()?.into_iter();
                Value::Map(std::iter::from_fn(|| nodes.next().zip(nodes.next())).collect())
            }
        };
        return Ok(Some(Node { line, value }));
    }
    Ok(None)
}
