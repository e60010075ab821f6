//! Logs in to a registry when it asks, with a password or with a token from its token server.

use std::io::Read;
use std::sync::{Arc, OnceLock};

use cuready_http::address::shown;
use cuready_http::{AttemptError, Client, Credentials, Login, Response};
use serde::Deserialize;
use url::Url;

use crate::Error;
use crate::challenge::Challenge;
use crate::reference::Reference;
use crate::repository::is_loopback;
use crate::saved_login::{SavedLogin, Secret};

const MAX_TOKEN_ANSWER: u64 = 1 << 20;

/// The user's account on one registry, which may be none.
pub struct Account {
    reference: Reference,
    /// It is looked for only once the registry asks, since a helper can be slow or ask the user.
    saved: OnceLock<SavedLogin>,
}

/// Answers the challenges of one registry, for reading one repository.
pub struct RegistryLogin {
    pub account: Arc<Account>,
    pub registry: Url,
    /// The token server is often on the registry's own host, and gets other credentials than it.
    pub token_client: Client,
}

#[derive(Deserialize)]
struct TokenAnswer {
    token: Option<String>,
    /// OAuth's name for the same.
    access_token: Option<String>,
}

impl Account {
    pub fn new(reference: &Reference) -> Self {
        Self { reference: reference.clone(), saved: OnceLock::new() }
    }

    fn saved(&self) -> &SavedLogin {
        self.saved.get_or_init(|| SavedLogin::find(&self.reference))
    }

    /// The error for a registry that refused this account.
    pub fn denied(&self) -> Error {
        let Reference { host, repository, .. } = self.reference.clone();
        let login = self.saved.get().map_or("it asked for no login", |saved| &saved.account);
        Error::Denied { host, repository, login: login.to_owned() }
    }
}

impl Login for RegistryLogin {
    fn answer(&self, client: &Client, refusal: &Response) -> Result<bool, AttemptError> {
        // A host that the registry redirected to has no claim on the user's login.
        if refusal.url.origin() != self.registry.origin() {
            return Ok(false);
        }
        let challenges = refusal.headers("www-authenticate").filter_map(Challenge::parse);
        match challenges.min_by_key(|challenge| *challenge == Challenge::Basic) {
            Some(Challenge::Bearer { realm, service }) => {
                let token =
                    self.token(&token_server(&realm, &self.registry)?, service.as_deref())?;
                token.iter().for_each(|token| {
                    client.authorize(&self.registry, &Credentials::Bearer(token))
                });
                Ok(token.is_some())
            }
            Some(Challenge::Basic) => Ok(self.give_password(client, &self.registry)),
            None => Ok(false),
        }
    }
}

impl RegistryLogin {
    /// Lets the client send the saved password to this server. Returns whether there is one.
    fn give_password(&self, client: &Client, server: &Url) -> bool {
        let Some(Secret::Password { user, password }) = &self.account.saved().secret else {
            return false;
        };
        client.authorize(server, &Credentials::Basic(user.as_bytes(), password.as_bytes()));
        true
    }

    /// A token for reading the repository. `None` if the token server refuses the account.
    fn token(&self, server: &Url, service: Option<&str>) -> Result<Option<String>, AttemptError> {
        let blame = |error| {
            let of_server = |why| format!("its token server, {}: {why}", shown(server));
            match error {
                AttemptError::Temporary(why, pause) => {
                    AttemptError::Temporary(of_server(why), pause)
                }
                AttemptError::Permanent(why) => AttemptError::Permanent(of_server(why)),
            }
        };
        let response = self.ask_for_token(server, service).map_err(blame)?;
        match response.status() {
            200 => read_token(response).map(Some).map_err(blame),
            // OAuth answers 400 to a refresh token that has expired.
            400 | 401 | 403 => Ok(None),
            _ => Err(blame(response.unexpected_status())),
        }
    }

    fn ask_for_token(&self, server: &Url, service: Option<&str>) -> Result<Response, AttemptError> {
        let scope = format!("repository:{}:pull", self.account.reference.repository);
        let mut fields = vec![("scope", scope.as_str())];
        fields.extend(service.map(|service| ("service", service)));
        if let Some(Secret::IdentityToken(token)) = &self.account.saved().secret {
            fields.extend([
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "cuready"),
            ]);
            return self.token_client.post_form(server, &fields);
        }
        self.give_password(&self.token_client, server);
        let mut address = server.clone();
        address.query_pairs_mut().extend_pairs(fields);
        self.token_client.get(&address, &[])
    }
}

/// The address in a registry's challenge, if a password can safely be sent there.
fn token_server(realm: &str, registry: &Url) -> Result<Url, AttemptError> {
    let is_safe = |server: &Url| match server.scheme() {
        "http" => is_loopback(server) && is_loopback(registry),
        scheme => scheme == "https",
    };
    let why = "the token server that it names has no https address";
    Url::parse(realm).ok().filter(is_safe).ok_or_else(|| AttemptError::Permanent(why.to_owned()))
}

fn read_token(response: Response) -> Result<String, AttemptError> {
    let mut json = Vec::new();
    response.into_body().take(MAX_TOKEN_ANSWER).read_to_end(&mut json)?;
    let is_usable =
        |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let answer = serde_json::from_slice::<TokenAnswer>(&json).ok();
    let token = answer
        .and_then(|answer| answer.token.into_iter().chain(answer.access_token).find(is_usable));
    token.ok_or_else(|| AttemptError::Permanent("its answer holds no token".to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_server_may_use_plain_http_only_beside_a_registry_on_this_machine() {
        let is_taken =
            |realm, registry: &str| token_server(realm, &registry.parse().unwrap()).is_ok();
        assert!(is_taken("https://auth.test/token", "https://registry.test/"));
        assert!(is_taken("http://localhost:5001/token", "http://127.0.0.1:5000/"));
        assert!(!is_taken("http://auth.test/token", "http://127.0.0.1:5000/"));
        assert!(!is_taken("http://localhost/token", "https://registry.test/"));
        assert!(!is_taken("/token", "https://registry.test/"));
    }
}
