use serde_json::json;

use super::*;
use crate::load::postman;
use crate::load::tests::{fixture, offline, pairs};
use crate::model::{Auth, Job, Request};

fn forge() -> Document {
    let from = Url::parse("https://ann:pw@forge.example.com/docs/api.yaml?key=1").unwrap();
    Document::parse(&std::fs::read(fixture("forge.openapi.yaml")).unwrap(), Some(&from)).unwrap()
}

fn import(document: &Document, globs: &[&str]) -> Job {
    let picked = document.pick(&globs.iter().map(|&glob| glob.into()).collect::<Vec<_>>()).unwrap();
    postman::collection(&document.collection(&picked).to_string(), None).unwrap()
}

fn import_all(mut root: Value) -> Job {
    root["swagger"] = "2.0".into();
    import(&Document::parse(root.to_string().as_bytes(), None).unwrap(), &["*"])
}

fn urls(job: &Job) -> Vec<String> {
    let url = |request: &Request| {
        let url = &request.message.url;
        format!("{} {}", url.base.trim_start_matches("{{baseUrl}}"), pairs(&url.query).join(" ")).trim().into()
    };
    job.requests.iter().map(url).collect()
}

#[test]
fn a_pick_brings_its_listings_linked_and_paged() {
    let job = import(&forge(), &["notes"]);
    let project = "/projects/{{Link(myProjects, owner.login)}}/{{Link(myProjects, name)}}/tickets";
    let notes = r#"/{{Link("tickets/list", number)}}/notes offset={{SkipCount(20)}} limit=20 lang={{lang}}"#;
    let wanted = [
        "/me/projects page={{PageCount(200, start=0)}} size=200 //archived=no".to_string(),
        [project, " cursor={{Cursor($.meta.next_cursor)}}"].concat(),
        [project, notes].concat(),
    ];
    assert_eq!(urls(&job), wanted);
    assert_eq!(job.variables.collection["baseUrl"], "https://forge.example.com/api/v1");
}

#[test]
fn a_picked_listing_is_preferred() {
    let job = import(&forge(), &["favourites", "project"]);
    assert_eq!(urls(&job)[1], "/projects/{{Link(favourites, owner.login)}}/{{Link(favourites, name)}}");
}

#[test]
fn one_sign_in_has_every_scope() {
    let job = import(&forge(), &["/status", "notes"]);
    let Auth::OAuth2(oauth) = &job.auth else { panic!("{:?}", job.auth) };
    assert_eq!((&*oauth.token_url, &*oauth.scope), ("https://forge.example.com/oauth/token", "notes read"));
    assert_eq!((&job.requests[0].auth, &job.requests[3].auth), (&Auth::None, &job.auth));
    assert_eq!(job.secret_variables, ["clientSecret"]);
}

#[test]
fn a_file_with_a_relative_server_asks_for_its_origin() {
    let document = Document::read(fixture("forge.openapi.yaml").to_str().unwrap(), &offline).unwrap();
    let variables = import(&document, &["/status"]).variables.collection;
    assert_eq!(json!(variables), json!({"baseUrl": "{{origin}}/api/v1", "origin": ""}));
}

#[test]
fn a_parameter_is_linked_only_to_a_column_that_fits() {
    let answer = |schema: Value| json!({"get": {"responses": {"200": {"schema": schema}}}});
    let release = json!({"properties": {"id": {"type": "integer"}, "name": {}, "tag_name": {"type": "string"}}});
    let job = import_all(json!({"paths": {
        "/releases": answer(json!({"type": "array", "items": release})),
        "/releases/tags/{tag}": answer(release.clone()),
        "/releases/titles/{title}": answer(release.clone()),
        "/releases/{checksum}/files": {"get": {}},
        "/pets": {"get": {}},
        "/pets/{petId}": {"get": {}},
        "/teams/{id}/{token}": {"get": {}},
    }}));
    let wanted = [
        "/releases",
        "/releases/tags/{{Link(releases, tag_name)}}",
        "/releases/titles/{{title}}",
        "/releases/{{checksum}}/files",
        "/pets",
        "/pets/{{Link(pets, id)}}",
        "/teams/{{teams_id}}/{{token_param}}",
    ];
    assert_eq!(urls(&job), wanted);
}

#[test]
fn paging_is_set_up_only_as_far_as_the_document_says() {
    let list = |page: Value, envelope: Value| json!({"get": {"parameters": [page], "responses": {"200": {"schema": {"properties": envelope}}}}});
    let page = |more: Value| {
        let mut page = json!({"name": "page", "in": "query", "type": "integer"});
        page.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        page
    };
    let rows = json!({"items": {"type": "array"}});
    let job = import_all(json!({"paths": {
        "/described": list(page(json!({"description": "Default is 0."})), rows.clone()),
        "/example": list(page(json!({"example": 0})), rows.clone()),
        "/silent": list(page(json!({})), rows),
        "/linked": list(page(json!({"minimum": 0})), json!({"calls": {"type": "array"}, "next_page_uri": {"type": "string"}})),
    }}));
    let wanted = [
        "/described page={{PageCount(start=0)}}",
        "/example page={{PageCount(start=0)}}",
        "/silent //page=",
        "/linked //page=",
    ];
    assert_eq!(urls(&job), wanted);
}

#[test]
fn the_documents_text_does_not_become_a_template() {
    let required = |place, name| json!({"in": place, "name": name, "required": true, "default": "{{a}}&<<Date()>>"});
    let get =
        json!({"operationId": "x\"){{a}}", "parameters": [required("query", "{{b}}"), required("header", "X-A")]});
    let job = import_all(json!({
        "host": "{{c}}", "security": [{"k": [], "l": []}],
        "securityDefinitions": {"k": {"type": "apiKey", "in": "query", "name": "key"}, "l": {"type": "basic"}},
        "paths": {"/:p/<<Date()>>": {"get": get}},
    }));
    let query = "%7B%7Bb%7D%7D=%7B%7Ba%7D%7D%26%3C%3CDate()%3E%3E key={{apiKey}}";
    assert_eq!(urls(&job), [format!("/%3Ap/%3C%3CDate()%3E%3E {query}")]);
    assert_eq!(pairs(&job.requests[0].message.headers), ["X-A={{X_A}}"]);
    assert_eq!(
        (&*job.requests[0].name, &job.variables.collection["baseUrl"]),
        ("x_)__a__", &json!("https://%7B%7Bc%7D%7D"))
    );
    assert!(matches!(job.auth, Auth::Basic { .. }));
}

#[test]
fn refusals_say_what_is_wrong() {
    assert!(forge().pick(&["ticket".into()]).unwrap_err().to_string().ends_with("did you mean `tickets`?"));
    for (text, words) in [
        ("just words", "not an OpenAPI document"),
        ("{\"openapi\": \"3.0.0\",\n", "cut off at line 2"),
        ("swagger: 2.0\npaths: {/a: {post: {}}}", "no GET operation"),
        ("openapi: 3.0.0\npaths: {/a: {$ref: a.yaml}}", "/a: it refers to another file, `a.yaml`"),
    ] {
        let error = Document::parse(text.as_bytes(), None).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
}
