//! The parts of `pyproject.toml` that are read, under the file's own names.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use pep508_rs::{ExtraName, PackageName};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use toml::Spanned;

pub type Text = Spanned<String>;

#[derive(Deserialize)]
pub struct Pyproject {
    pub project: Option<Project>,
    #[serde(default)]
    pub tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Project {
    pub name: Option<String>,
    pub requires_python: Option<Text>,
    pub dependencies: Option<Vec<Text>>,
    pub optional_dependencies: BTreeMap<ExtraName, Vec<Text>>,
    pub dynamic: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tools {
    pub uv: Uv,
    pub poetry: Option<Poetry>,
    pub setuptools: Setuptools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Setuptools {
    pub dynamic: Dynamic,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Dynamic {
    pub dependencies: Option<Files>,
    pub optional_dependencies: BTreeMap<ExtraName, Files>,
}

#[derive(Deserialize)]
pub struct Files {
    pub file: Spanned<OneOrMany<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Uv {
    pub sources: BTreeMap<PackageName, Spanned<OneOrMany<UvSource>>>,
    pub index: Vec<UvIndex>,
    pub index_url: Option<Text>,
    pub extra_index_url: Vec<Text>,
    pub find_links: Vec<Text>,
    pub no_index: bool,
    pub index_strategy: Option<Text>,
    pub prerelease: Option<String>,
    pub allow_insecure_host: Vec<String>,
    pub constraint_dependencies: Vec<Text>,
    pub override_dependencies: Vec<Text>,
    pub conflicts: Vec<Spanned<Vec<UvConflict>>>,
    pub workspace: Option<UvWorkspace>,
}

#[derive(Deserialize)]
pub struct UvSource {
    pub index: Option<Text>,
    pub git: Option<String>,
    #[serde(alias = "path")]
    pub url: Option<String>,
    pub marker: Option<Text>,
    pub extra: Option<ExtraName>,
    pub group: Option<String>,
}

#[derive(Deserialize)]
pub struct UvIndex {
    pub name: Option<String>,
    pub url: Text,
    #[serde(default)]
    pub explicit: bool,
    #[serde(default)]
    pub default: bool,
    pub format: Option<String>,
}

#[derive(Deserialize)]
pub struct UvConflict {
    pub package: Option<PackageName>,
    pub extra: Option<ExtraName>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UvWorkspace {
    pub members: Vec<String>,
    pub exclude: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Poetry {
    pub dependencies: BTreeMap<String, Spanned<OneOrMany<PoetryDependency>>>,
    pub extras: BTreeMap<ExtraName, Vec<String>>,
    pub source: Vec<PoetrySource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct PoetryDependency {
    pub version: Option<String>,
    pub extras: Vec<ExtraName>,
    pub optional: bool,
    pub python: Option<String>,
    pub platform: Option<String>,
    pub markers: Option<String>,
    pub source: Option<String>,
    pub git: Option<String>,
    #[serde(alias = "path", alias = "file")]
    pub url: Option<String>,
}

#[derive(Deserialize)]
pub struct PoetrySource {
    pub name: Text,
    pub url: Option<Text>,
    pub priority: Option<String>,
    #[serde(default)]
    pub secondary: bool,
}

/// A value, or a list of such values. `#[serde(untagged)]` would lose their lines.
pub struct OneOrMany<T>(pub Vec<T>);

/// An item of a [`OneOrMany`], which may have a short form as a string.
pub trait Item<'de>: Deserialize<'de> {
    fn from_text<E: Error>(text: &str) -> Result<Self, E> {
        Self::deserialize(text.into_deserializer())
    }
}

impl Item<'_> for String {}

impl Item<'_> for UvSource {
    fn from_text<E: Error>(_: &str) -> Result<Self, E> {
        Err(E::custom("a source must be a table, such as `{ index = \"pytorch\" }`"))
    }
}

impl Item<'_> for PoetryDependency {
    fn from_text<E: Error>(version: &str) -> Result<Self, E> {
        Ok(Self { version: Some(version.to_owned()), ..Self::default() })
    }
}

struct OneOrManyVisitor<T>(PhantomData<T>);

impl<'de, T: Item<'de>> Visitor<'de> for OneOrManyVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, a table or a list")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::from_text(text)?])
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Vec<T>, A::Error> {
        Ok(vec![T::deserialize(MapAccessDeserializer::new(table))?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list))
    }
}

impl<'de, T: Item<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrManyVisitor(PhantomData)).map(Self)
    }
}
