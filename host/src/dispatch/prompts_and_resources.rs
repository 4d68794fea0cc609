//! Prompts, resources and completion. They take the same turns and leave the same audit trail as
//! tools, and always run read-only.

use super::input::Round;
use super::{Dispatcher, Failure, InputRequest, Outcome, RequestError};
use crate::auth::Caller;
use crate::call::{Call, Client, Input};
use crate::family::{Completion, Family, Stop};
use crate::registry::Prompt;
use rmcp::model::{
    CompletionInfo, GetPromptResult, JsonObject, Resource, ResourceContents, ResourceTemplate,
};
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

impl Dispatcher {
    pub async fn list_prompts(&self, caller: &Caller) -> Vec<Prompt> {
        let catalog = self.registry.loaded().await;
        catalog
            .prompts
            .iter()
            .filter(|prompt| caller.may_read(prompt.family.name()))
            .cloned()
            .collect()
    }

    async fn prompt(&self, caller: &Caller, name: &str) -> Result<Prompt, RequestError> {
        let found =
            self.list_prompts(caller).await.into_iter().find(|prompt| prompt.listed.name == name);
        found.ok_or_else(|| RequestError::Invalid(format!("There is no prompt named {name}.")))
    }

    pub async fn get_prompt(
        &self,
        client: Client,
        name: &str,
        arguments: JsonObject,
        input: Input,
    ) -> Result<Outcome<GetPromptResult>, RequestError> {
        let prompt = self.prompt(&client.caller, name).await?;
        let mut required =
            prompt.listed.arguments.iter().flatten().filter(|one| one.required == Some(true));
        if let Some(missing) = required.find(|one| !arguments.contains_key(&one.name)) {
            return Err(RequestError::Invalid(format!(
                "The argument {} is required.",
                missing.name
            )));
        }
        let (family, own_name) = (&*prompt.family, &prompt.own_name);
        let given = arguments.clone();
        let work = |call| async move { family.get_prompt(own_name, given, &call).await };
        match self.run_read_only(client, family, ("prompts/get", name), input, work).await? {
            Outcome::NeedsInput(request) => {
                Ok(Outcome::NeedsInput(InputRequest { arguments, ..request }))
            }
            done => Ok(done),
        }
    }

    async fn families_with_resources(&self, caller: &Caller) -> Vec<Arc<dyn Family>> {
        let catalog = self.registry.loaded().await;
        let visible = catalog
            .families
            .iter()
            .filter(|family| family.has_resources() && caller.may_read(family.name()));
        visible.cloned().collect()
    }

    pub async fn list_resource_templates(&self, caller: &Caller) -> Vec<ResourceTemplate> {
        let families = self.families_with_resources(caller).await;
        families.iter().flat_map(|family| family.manifest().resource_templates.clone()).collect()
    }

    pub async fn list_resources(&self, client: &Client) -> Vec<Resource> {
        let mut resources = Vec::new();
        for family in self.families_with_resources(&client.caller).await {
            resources.extend(self.resources_of(client, &family).await);
        }
        resources
    }

    /// One plugin's failure does not hide the others' resources.
    async fn resources_of(&self, client: &Client, family: &Arc<dyn Family>) -> Vec<Resource> {
        let request = ("resources/list", family.name());
        let work = |call| async move { family.list_resources(&call).await };
        match self.run_read_only(client.clone(), &**family, request, Input::default(), work).await {
            Ok(Outcome::Done(resources)) => resources,
            Ok(Outcome::NeedsInput(_)) => Vec::new(),
            Err(error) => {
                tracing::warn!(
                    "{} could not list its resources: {:?}",
                    family.name(),
                    error.to_string()
                );
                Vec::new()
            }
        }
    }

    /// No other family sees the URI, and no hosted server can claim a plugin's.
    async fn owner_of(&self, client: &Client, uri: &str) -> Result<Arc<dyn Family>, RequestError> {
        let families = self.families_with_resources(&client.caller).await;
        let (hosted, plugins): (Vec<_>, _) = families.into_iter().partition(|one| one.is_hosted());
        for group in [plugins, hosted] {
            if let Some(owner) = self.owner_among(&group, client, uri).await {
                return Ok(owner.clone());
            }
        }
        Err(RequestError::NoSuchResource(uri.to_owned()))
    }

    /// By what each is known to have, else by the longest template that the URI starts like, else
    /// by the listings.
    async fn owner_among<'f>(
        &self,
        families: &'f [Arc<dyn Family>],
        client: &Client,
        uri: &str,
    ) -> Option<&'f Arc<dyn Family>> {
        let matched = |family: &&Arc<dyn Family>| {
            let templates = family.manifest().resource_templates.iter();
            let starts = templates.filter_map(|template| template.uri_template.split('{').next());
            starts.filter(|start| uri.starts_with(start)).map(str::len).max()
        };
        let known = families.iter().find(|family| family.knows_resource(uri, &client.caller));
        let by_template =
            families.iter().filter(|family| matched(family).is_some()).max_by_key(matched);
        if let Some(family) = known.or(by_template) {
            return Some(family);
        }
        for family in families {
            if self.resources_of(client, family).await.iter().any(|resource| resource.uri == uri) {
                return Some(family);
            }
        }
        None
    }

    /// Passes a subscription on, if the resource is a hosted server's.
    pub async fn subscribe(
        &self,
        client: Client,
        uri: &str,
        end: CancellationToken,
    ) -> Result<(), RequestError> {
        let mut families = self.families_with_resources(&client.caller).await;
        families.retain(|family| family.is_hosted());
        let Some(family) = self.owner_among(&families, &client, uri).await else { return Ok(()) };
        let work = |call| async move { family.subscribe(uri, end, &call).await };
        let request = ("resources/subscribe", uri);
        self.run_read_only(client, &**family, request, Input::default(), work).await.map(drop)
    }

    pub async fn read_resource(
        &self,
        client: Client,
        uri: &str,
        input: Input,
    ) -> Result<Outcome<Vec<ResourceContents>>, RequestError> {
        let family = &*self.owner_of(&client, uri).await?;
        let work = |call| async move { family.read_resource(uri, &call).await };
        match self.run_read_only(client, family, ("resources/read", uri), input, work).await? {
            Outcome::Done(contents) if contents.is_empty() => {
                Err(RequestError::NoSuchResource(uri.to_owned()))
            }
            outcome => Ok(outcome),
        }
    }

    pub async fn complete(
        &self,
        client: Client,
        mut request: Completion,
    ) -> Result<CompletionInfo, RequestError> {
        let target = request.target.clone();
        let family = if request.is_prompt {
            let prompt = self.prompt(&client.caller, &target).await?;
            request.target = prompt.own_name;
            prompt.family
        } else {
            self.owner_of(&client, &target).await?
        };
        let named = ("completion/complete", target.as_str());
        let family = &*family;
        let work = |call| async move { family.complete(request, &call).await };
        match self.run_read_only(client, family, named, Input::default(), work).await? {
            Outcome::Done(values) => Ok(values),
            Outcome::NeedsInput(_) => Ok(CompletionInfo::default()),
        }
    }

    async fn run_read_only<T: serde::Serialize, Work: Future<Output = Result<T, Stop>>>(
        &self,
        client: Client,
        family: &dyn Family,
        (method, subject): (&str, &str),
        input: Input,
        work: impl FnOnce(Arc<Call>) -> Work,
    ) -> Result<Outcome<T>, RequestError> {
        let call = Call::new(client, family.grants().project.clone());
        let mut entry = self.audit.begin(&call, method, Some(crate::audit::reference(subject)));
        entry.set_family(family);
        let round = Round::new(&self.seal, &call.client, format!("{method} {subject}"), None);
        let outcome = match round.open(input) {
            Ok(Outcome::Done(input)) => {
                let target = format!("{method} {}", family.name());
                let reply_bytes = self.limits.largest_reply;
                let call = Arc::new(Call { target, input, reply_bytes, ..call });
                round.close(self.run_admitted(&call, None, work(call.clone())).await)
            }
            Ok(Outcome::NeedsInput(request)) => Ok(Outcome::NeedsInput(request)),
            Err(failure) => Err(failure),
        };
        entry.conclude(&outcome);
        let limit = self.limits.largest_reply;
        match outcome {
            Ok(Outcome::Done(result))
                if serde_json::to_vec(&result).is_ok_and(|json| json.len() > limit) =>
            {
                Err(RequestError::Failed(format!(
                    "The result is over {limit} bytes (server.limits.largest_reply)."
                )))
            }
            Ok(outcome) => Ok(outcome),
            Err(Failure::Request(error)) => Err(error),
            Err(Failure::Stopped(stop @ Stop::BadArguments(_))) if family.is_hosted() => {
                Err(RequestError::Invalid(stop.to_string()))
            }
            Err(Failure::Stopped(stop)) => Err(RequestError::Failed(stop.to_string())),
        }
    }
}
