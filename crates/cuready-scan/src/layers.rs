//! Saved Docker and OCI images: which files are left once every layer is applied.
//!
//! A manifest can come after its layers, and a stream cannot go back. So each tar that may be a
//! layer is scanned as it comes and leaves a listing, and the layers are stacked at the end.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::fault::{Fault, Result};
use crate::item::{Item, Kind, path_hash};
use crate::window::Window;
use cuready_model::path::innermost_name;

/// The OCI distribution specification's limit on a manifest.
const MAX_MANIFEST: usize = 4 << 20;
const MAX_INDEX_DEPTH: u32 = 4;

#[derive(Clone)]
pub enum Part {
    Layer(Listing),
    /// A link to the layer at this path, which is how `docker save` stores a repeated one.
    Alias(String),
    /// Docker's `manifest.json`: the layers of each image, oldest first.
    Docker(Vec<Vec<String>>),
    /// An OCI index or manifest.
    Oci(OciDocument),
}

#[derive(Deserialize)]
struct DockerImage {
    #[serde(rename = "Layers")]
    layers: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct OciDocument {
    #[serde(default)]
    manifests: Vec<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Clone, Deserialize)]
struct Descriptor {
    digest: String,
    #[serde(rename = "mediaType")]
    media_type: Option<String>,
}

impl Descriptor {
    fn is_file_system(&self) -> bool {
        self.media_type.as_deref().is_none_or(is_file_system)
    }

    fn path(&self) -> String {
        blob_path(&self.digest)
    }
}

/// Whether a layer of this media type holds files. Attestations, signatures and other artifacts are
/// listed as layers too, but are not tars.
pub fn is_file_system(media_type: &str) -> bool {
    media_type.split(['.', '+', '/', '-']).any(|word| word == "tar")
}

/// Where a saved image keeps the blob with this digest.
pub fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

fn is_blob(path: &str) -> bool {
    path.contains("blobs/sha")
}

/// Whether a tar at this path may be a layer, so that its members should be listed.
pub fn may_be_layer(path: &str) -> bool {
    path.contains('!') || is_blob(path) || path.ends_with("layer.tar")
}

impl Part {
    /// Reads a file that is in no other format, if it is a manifest or an empty layer.
    pub fn read(window: &mut Window, path: &str) -> Result<Option<Self>> {
        let name = innermost_name(path);
        let is_layer = is_blob(path) || (name.contains(".tar") && may_be_layer(path));
        if !is_layer && name != "manifest.json" && name != "index.json" {
            return Ok(None);
        }
        Ok(match window.peek(512)?.trim_ascii_start().first() {
            None | Some(0) => is_layer.then(|| Self::Layer(Listing::default())),
            Some(b'[') => {
                let images =
                    serde_json::from_slice::<Vec<DockerImage>>(window.peek(MAX_MANIFEST)?).ok();
                images.map(|images| {
                    Self::Docker(images.into_iter().map(|image| image.layers).collect())
                })
            }
            Some(b'{') => serde_json::from_slice(window.peek(MAX_MANIFEST)?).ok().map(Self::Oci),
            Some(_) => None,
        })
    }
}

/// What a layer takes away from those below it.
#[derive(Clone, Default)]
pub struct Listing {
    /// Paths that it deletes or replaces, and with a final slash the folders that it empties.
    covered: Vec<u64>,
}

impl Listing {
    pub fn add(&mut self, name: &str, is_folder: bool) {
        let (folder, file) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        match file.strip_prefix(".wh.") {
            Some(".wh..opq") => self.covered.push(path_hash(folder)),
            Some(deleted) => self.covered.push(path_hash(&format!("{folder}{deleted}"))),
            None if is_folder => {}
            None => self.covered.push(path_hash(name)),
        }
    }

    pub fn sorted(mut self) -> Self {
        self.covered.sort_unstable();
        self
    }

    fn covers(&self, name: &str) -> bool {
        let folders =
            name.match_indices('/').flat_map(|(slash, _)| [&name[..slash], &name[..=slash]]);
        folders.chain(["", name]).any(|path| self.covered.binary_search(&path_hash(path)).is_ok())
    }
}

/// The parts that were found, by path.
struct Parts<'a>(HashMap<&'a str, &'a Part>);

impl Parts<'_> {
    /// The layers of each image whose top manifest is `path`.
    fn images(&self, path: &str) -> Vec<Vec<String>> {
        let name = innermost_name(path);
        let root = &path[..path.len() - name.len()];
        let has_docker_manifest =
            || matches!(self.0.get(&*format!("{root}manifest.json")), Some(Part::Docker(_)));
        let mut images = Vec::new();
        match (name, self.0[path]) {
            ("manifest.json", Part::Docker(listed)) => images.clone_from(listed),
            ("index.json", Part::Oci(index)) if !has_docker_manifest() => {
                self.oci_images(root, index, 0, &mut HashSet::new(), &mut images);
            }
            _ => {}
        }
        let locate = |layer: &String| {
            let path = format!("{root}{}", layer.trim_start_matches("./"));
            match self.0.get(path.as_str()) {
                Some(Part::Alias(real)) => real.clone(),
                _ => path,
            }
        };
        images.iter().map(|layers| layers.iter().map(locate).collect()).collect()
    }

    fn oci_images(
        &self,
        root: &str,
        document: &OciDocument,
        depth: u32,
        seen: &mut HashSet<String>,
        images: &mut Vec<Vec<String>>,
    ) {
        let layers = document.layers.iter().filter(|layer| layer.is_file_system());
        images.push(layers.map(Descriptor::path).collect());
        // An index also lists the platforms that were not pulled, so a missing manifest is no fault.
        for path in document.manifests.iter().map(|manifest| format!("{root}{}", manifest.path())) {
            if let Some(Part::Oci(inner)) = self.0.get(path.as_str())
                && depth < MAX_INDEX_DEPTH
                && seen.insert(path)
            {
                self.oci_images(root, inner, depth + 1, seen, images);
            }
        }
    }

    fn covers(&self, layer: &str, name: &str) -> bool {
        matches!(self.0.get(layer), Some(Part::Layer(listing)) if listing.covers(name))
    }
}

/// Drops the items that a later layer deletes or replaces in every image that has them.
/// `items` are in order of path.
pub fn apply(items: Vec<Item>) -> Vec<Item> {
    let parts = items.iter().filter_map(|item| match &item.kind {
        Kind::ImagePart(part) => Some((item.path.as_str(), part)),
        _ => None,
    });
    let parts = Parts(parts.clone().collect());
    let mut tops: Vec<&str> = parts.0.keys().copied().collect();
    tops.sort_unstable();
    let images: Vec<_> = tops.into_iter().flat_map(|top| parts.images(top)).collect();
    if images.is_empty() {
        return items;
    }

    let mut above: HashMap<&str, Vec<&[String]>> = HashMap::new();
    let mut kept = Vec::new();
    for layers in &images {
        for (index, layer) in layers.iter().enumerate() {
            let is_there = parts.0.contains_key(layer.as_str())
                || items.binary_search_by(|item| item.path.cmp(layer)).is_ok();
            if !is_there && !above.contains_key(layer.as_str()) {
                kept.push(Item::problem(
                    layer,
                    Fault::new("damaged image: this layer is missing or is not a tar"),
                ));
            }
            above.entry(layer).or_default().push(&layers[index + 1..]);
        }
    }
    for item in items.iter().filter(|item| !matches!(item.kind, Kind::ImagePart(_))) {
        let mut item = item.clone();
        let mut steps =
            item.path.rmatch_indices('!').map(|(at, _)| (&item.path[..at], &item.path[at + 1..]));
        if let Some((layer, rest)) = steps.find(|(layer, _)| above.contains_key(layer)) {
            let name = rest.split('!').next().unwrap_or(rest);
            if above[layer].iter().all(|later| later.iter().any(|layer| parts.covers(layer, name)))
            {
                continue;
            }
            // A layer is a file system, not a package.
            item.package.take_if(|package| package.location == layer);
        }
        kept.push(item);
    }
    kept
}
