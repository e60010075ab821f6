//! The settings that uv has to be told, because they are pip's, a file's or the command line's.

use cuready_http::{Settings as Connection, variable};

use super::{Indexes, Installer, Source};

/// What to add to a call of uv. Addresses hold their credentials, so they go in variables and not
/// in arguments, which every user of the machine can read.
#[derive(Clone, Default)]
pub struct UvSettings {
    /// The variables to set. One with no value is to be removed.
    pub variables: Vec<(&'static str, Option<String>)>,
    /// Further arguments.
    pub arguments: Vec<String>,
    /// The pages and folders of wheels, as URLs.
    pub find_links: Vec<String>,
}

/// What pip's settings say of versions.
#[derive(Clone, Default)]
pub struct VersionSettings {
    pub constraint_files: Vec<String>,
    pub allows_previews: bool,
}

impl UvSettings {
    /// `indexes` is `None` where uv's own settings decide, and cuready could not follow them.
    pub(super) fn new(
        indexes: Option<&Indexes>,
        versions: &VersionSettings,
        connection: &Connection,
    ) -> Self {
        let mut settings = Self::default();
        indexes.into_iter().for_each(|indexes| settings.name_indexes(indexes));
        for file in &versions.constraint_files {
            settings.arguments.push(format!("--constraint={file}"));
        }
        settings.arguments.extend(versions.allows_previews.then(|| "--prerelease=allow".into()));

        let text = |path: &Option<std::path::PathBuf>| Some(path.as_ref()?.display().to_string());
        let certificates = match &connection.certificates {
            Some(path) if path.is_dir() => "SSL_CERT_DIR",
            _ => "SSL_CERT_FILE",
        };
        let hosts = Some(connection.trusted_hosts.join(" ")).filter(|hosts| !hosts.is_empty());
        let known = [
            (certificates, text(&connection.certificates)),
            ("SSL_CLIENT_CERT", text(&connection.client_certificate)),
            ("HTTPS_PROXY", connection.proxy.clone()),
            ("HTTP_PROXY", connection.proxy.clone()),
            ("UV_INSECURE_HOST", hosts),
            ("UV_HTTP_RETRIES", connection.retries.map(|count| count.to_string())),
        ];
        settings.variables.extend(known.into_iter().filter(|(_, value)| value.is_some()));
        // pip trusts the system's certificates, and uv only its own unless it is told to.
        let choices = ["UV_SYSTEM_CERTS", "UV_NATIVE_TLS", "UV_TLS_CA_STORE"];
        if choices.into_iter().all(|name| variable(name).is_none()) {
            settings.variables.push(("UV_SYSTEM_CERTS", Some("1".to_owned())));
        }
        settings
    }

    fn name_indexes(&mut self, indexes: &Indexes) {
        let (flat, listed): (Vec<&Source>, Vec<&Source>) =
            indexes.sources.iter().flatten().partition(|source| source.is_flat);
        self.find_links = flat
            .into_iter()
            .filter(|flat| flat.exists())
            .map(|flat| flat.url.to_string())
            .collect();

        let is_news_to_uv = |source: &&Source| {
            source.is_unknown_to_installer
                || (indexes.installer == Installer::Pip && !source.is_implied)
        };
        if indexes.has_no_index() {
            // Where it is uv's own setting, that may be `offline`, which still uses its cache.
            let is_news = indexes.installer == Installer::Pip
                || indexes.common().any(|source| source.is_unknown_to_installer);
            self.arguments.extend(is_news.then(|| "--no-index".to_owned()));
        } else if let Some((last, others)) = listed.split_last()
            && listed.iter().any(is_news_to_uv)
        {
            let others: Vec<_> = others.iter().map(|source| source.url.as_str()).collect();
            self.variables.extend([
                ("UV_DEFAULT_INDEX", Some(last.url.to_string())),
                ("UV_INDEX", Some(others.join(" ")).filter(|others| !others.is_empty())),
                ("UV_INDEX_STRATEGY", Some(indexes.strategy.name_in_uv().to_owned())),
                ("UV_INDEX_URL", None),
                ("UV_EXTRA_INDEX_URL", None),
                // Its files could add an index before these.
                ("UV_CONFIG_FILE", None),
                ("UV_NO_CONFIG", Some("1".to_owned())),
            ]);
        }
    }
}
