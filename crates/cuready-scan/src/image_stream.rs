//! A container image whose layers come as streams of their own, as they do from a registry.
//!
//! Each layer gets the path that it would have in the saved image, and the same code stacks them,
//! so the two give the same inventory.

use std::io::Read;

use cuready_model::inventory::Inventory;

use crate::budget::Budget;
use crate::item::{self, Item, Kind};
use crate::layers::{Part, blob_path};
use crate::visit::{Place, visit};
use crate::window::Window;

/// What one layer of an image holds, and what it takes away from the layers below.
pub struct ScannedLayer(Vec<Item>);

impl ScannedLayer {
    /// Scans the layer with this digest, which is `len` bytes as it is stored. Reports call its
    /// image `image`. The stream may be left unfinished.
    pub fn read(image: &str, digest: &str, len: u64, stream: &mut dyn Read) -> Self {
        let (budget, name) = (Budget::for_file(len), blob_path(digest));
        Self(Place::top(image, &budget).member(&name, |place| {
            let outcome = visit(&mut Window::over_stream(stream, Some(len)), place);
            budget.check().and(outcome)
        }))
    }

    /// The inventory of the files that are left once the layers are applied in the order of
    /// `digests`, which can name a layer more than once.
    pub fn stack(image: &str, digests: &[&str], layers: Vec<Self>) -> Inventory {
        let order = Part::Docker(vec![digests.iter().copied().map(blob_path).collect()]);
        let manifest = Item::new(&format!("{image}!manifest.json"), Kind::ImagePart(order));
        item::finish(
            image,
            layers.into_iter().flat_map(|layer| layer.0).chain([manifest]).collect(),
        )
    }
}
