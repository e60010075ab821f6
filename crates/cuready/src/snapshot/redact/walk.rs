//! Rebuilds a value with each of its texts rewritten, map keys included.
//!
//! JSON alone cannot tell a text from the name of a variant or a field. The types can, so this is
//! a deserializer: what a type asks for as a string is rewritten, and nothing else is.

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Serialize, forward_to_deserialize_any};
use serde_json::{Error, Value};

/// Where a text stands.
#[derive(Clone, Copy, Default)]
pub struct Position<'a> {
    /// The name of the nearest struct around it.
    pub owner: &'a str,
    /// That struct's field.
    pub field: &'a str,
    /// Its key, if it is a value in a map.
    pub key: Option<&'a str>,
}

type Rewrite<'a> = &'a dyn Fn(&str, Position) -> String;

pub fn rewritten<T: Serialize + DeserializeOwned>(value: &T, rewrite: Rewrite) -> Result<T, Error> {
    let value = &serde_json::to_value(value)?;
    T::deserialize(Node { value, position: Position::default(), rewrite })
}

#[derive(Clone, Copy)]
struct Node<'a> {
    value: &'a Value,
    position: Position<'a>,
    rewrite: Rewrite<'a>,
}

impl<'a> IntoDeserializer<'a, Error> for Node<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Node<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::String(text) => visitor.visit_string((self.rewrite)(text, self.position)),
            Value::Array(items) => visitor
                .visit_seq(SeqDeserializer::new(items.iter().map(|value| Self { value, ..self }))),
            Value::Object(entries) => {
                let entries = entries.iter().map(|(key, value)| {
                    let position = Position { key: Some(key), ..self.position };
                    (Key { text: key, map: self }, Self { value, position, ..self })
                });
                visitor.visit_map(MapDeserializer::new(entries))
            }
            plain => plain.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        owner: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let fields = self.value.as_object().into_iter().flatten().map(|(field, value)| {
            (field.as_str(), Self { value, position: Position { owner, field, key: None }, ..self })
        });
        visitor.visit_map(MapDeserializer::new(fields))
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Object(entry) = self.value else {
            return self.value.deserialize_enum(name, variants, visitor);
        };
        let entry = entry.iter().map(|(variant, value)| (variant.as_str(), Self { value, ..self }));
        visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(entry)))
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        seq tuple tuple_struct map identifier ignored_any
    }
}

/// A map's key, which JSON writes as a text even if it is a number.
struct Key<'a> {
    text: &'a str,
    map: Node<'a>,
}

impl<'a> IntoDeserializer<'a, Error> for Key<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> Deserializer<'a> for Key<'a> {
    type Error = Error;

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string((self.map.rewrite)(self.text, self.map.position))
    }

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.text.parse::<serde_json::Number>()?.deserialize_any(visitor)
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}
