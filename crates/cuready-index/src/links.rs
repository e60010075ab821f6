//! Asks the configured indexes for a package's files.

use std::fs;
use std::sync::PoisonError;

use cuready_http::address::shown;
use pep508_rs::PackageName;
use url::Url;

use crate::page::{self, Link};
use crate::settings::{Source, Strategy};
use crate::{Error, Index, Result, Wanted, fail, failure, release};

/// Whether a wheel or a source archive of this name is of the package. Its version follows a dash.
fn is_file_of(package: &str, file: &str) -> bool {
    let versions = file.match_indices('-').map(|(at, _)| file.split_at(at));
    versions
        .filter(|(_, rest)| rest[1..].starts_with(|digit: char| digit.is_ascii_digit()))
        .any(|(name, _)| name.parse::<PackageName>().is_ok_and(|name| name.as_ref() == package))
}

/// What a local `find-links` offers: a folder's files, a page's links, or the one file.
fn local_links(url: &Url) -> Vec<Link> {
    let path = url.to_file_path().unwrap_or_default();
    if let Ok(entries) = path.read_dir() {
        return entries
            .flatten()
            .flat_map(|file| Url::from_file_path(file.path()))
            .map(Link::at)
            .collect();
    }
    match path.extension().is_some_and(|ending| ending == "html" || ending == "htm") {
        _ if !path.is_file() => Vec::new(),
        true => page::of_html(&fs::read(path).unwrap_or_default(), url).1,
        false => vec![Link::at(url.clone())],
    }
}

impl Index {
    /// `None` if the source does not have the package.
    pub(crate) fn ask(&self, source: &Source, name: &str) -> Result<Option<Vec<Link>>> {
        let key = format!("{} {name}", source.url);
        let pages = || self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(links) = pages().get(&key) {
            return Ok(links.clone());
        }
        let links = self.fetch_page(source, name)?;
        pages().insert(key, links.clone());
        Ok(links)
    }

    fn fetch_page(&self, source: &Source, name: &str) -> Result<Option<Vec<Link>>> {
        let mut url = self.client.take_credentials(source.url.clone());
        if source.needs_credentials && !self.client.has_credentials(&url) {
            let address = shown(&url);
            return fail!("uv must authenticate to {address}, and no credentials were found");
        }
        if !source.is_flat {
            url.set_path(&format!("{}/{name}/", url.path().trim_end_matches('/')));
            return page::read(&self.client, &url, source);
        }
        let mut links = match url.scheme() {
            "file" => {
                local_links(&url).into_iter().map(|link| Link { is_local: true, ..link }).collect()
            }
            _ => page::read(&self.client, &url, source)?.unwrap_or_default(),
        };
        links.retain(|link| is_file_of(name, &link.name));
        Ok(Some(links).filter(|links| !links.is_empty()))
    }

    pub(crate) fn links(&self, wanted: &Wanted) -> Result<Vec<Link>> {
        let refusal = |why: &Error| failure!("{why}; to name the index, use --index-url");
        let indexes = self.indexes.as_ref().map_err(refusal)?;
        let (mut asked, mut found) = (Vec::new(), None::<Vec<Link>>);
        for source in indexes.of(wanted.name(), || self.platform().markers()) {
            let source = source.map_err(|why| refusal(&why))?;
            asked.push(shown(&source.url));
            let Some(links) = self.ask(&source, wanted.name())? else { continue };
            let is_enough = match indexes.strategy {
                _ if source.is_flat => false,
                Strategy::FirstIndex => true,
                Strategy::FirstMatch => {
                    !release::releases(&links, wanted, self.platform()).is_empty()
                }
                Strategy::BestMatch => false,
            };
            let index = source.is_unknown_to_installer.then(|| shown(&source.url));
            let links = links.into_iter().map(|link| Link { index: index.clone(), ..link });
            found.get_or_insert_default().extend(links);
            if is_enough {
                break;
            }
        }
        found.ok_or_else(|| failure!("no package of that name was found on {}", asked.join(" or ")))
    }
}
