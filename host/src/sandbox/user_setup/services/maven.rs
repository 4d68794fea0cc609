//! Maven's `settings.xml`, where a server's id ties a login to a mirror or a repository.

use super::{Found, urls_in, with_variables};
use crate::network::Login;
use roxmltree::{Document, Node};

fn field(element: Node, name: &str) -> Option<String> {
    let child = element.children().find(|child| child.has_tag_name(name))?;
    Some(with_variables(child.text()?.trim()))
}

impl Found {
    pub(super) fn add_maven_settings(&mut self, text: &str) {
        let Ok(document) = Document::parse(text) else { return };
        let all = |name| document.descendants().filter(move |node| node.has_tag_name(name));
        for proxy in all("proxy") {
            let [host, port, user, password] =
                ["host", "port", "username", "password"].map(|name| field(proxy, name));
            if let Some(host) = host {
                let port = port.as_deref().unwrap_or("8080");
                self.add_proxy(&host, port, user.as_deref(), password.as_deref());
            }
        }
        for source in ["mirror", "repository", "pluginRepository"].into_iter().flat_map(all) {
            let Some(url) = field(source, "url").and_then(|url| urls_in(&url).next()) else {
                continue;
            };
            if let Some(server) =
                all("server").find(|server| field(*server, "id") == field(source, "id"))
                && let Some((user, password)) =
                    field(server, "username").zip(field(server, "password"))
            {
                self.logins.extend(Login::basic(&url, &user, &password));
            }
            self.mirrors.push(url);
        }
    }
}
