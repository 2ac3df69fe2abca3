use std::collections::HashSet;

use serde_json::{Value, json};

use super::*;
use crate::model::{Address, Auth, Body, Message, Paging, Param, Protocol, Result, Variables};

fn compile(message: &Message, variables: Value, pass: Pass) -> Blueprint {
    let variables = Variables { collection: variables.as_object().unwrap().clone(), ..Default::default() };
    let now = date::parse_time("2024-03-31T10:20:30Z", chrono_tz::UTC).unwrap();
    let from_scripts = HashSet::from(["scripted".to_string()]);
    let context = Context { variables: &variables, from_scripts: &from_scripts, now, has_token: false, pass };
    Blueprint::compile(message, &Auth::None, &Protocol::default(), context)
}

/// Links are worth `link`, counters 7, and cursors nothing yet.
fn fill(blueprint: &Blueprint, link: &Value) -> Result<Filled> {
    blueprint.fill(&|function| {
        Ok(match function {
            Function::Link(_) => Some(link.clone()),
            Function::Paging { paging: Paging::Count(_), .. } => Some(7.into()),
            _ => None,
        })
    })
}

fn get(url: &str) -> Message {
    Message { method: "GET".into(), url: Address::parse(url), ..Default::default() }
}

fn url(template: &str, variables: Value, link: Value) -> Result<String> {
    let filled = fill(&compile(&get(template), variables, Pass::Whole), &link)?;
    Ok(encode::url(&filled.message.url, None)?.to_string())
}

fn body(language: &str, template: &str, link: Value) -> String {
    let body = Body::Raw { text: template.into(), language: Some(language.into()) };
    let message = Message { method: "POST".into(), body, ..get("h") };
    match fill(&compile(&message, json!({}), Pass::Whole), &link).unwrap().message.body {
        Body::Raw { text, .. } => text,
        other => panic!("{other:?}"),
    }
}

#[test]
fn values_are_escaped_for_a_url() {
    let variables = json!({"n": "5", "page": "pagecount({{n}})", "city": "a&b", "scripted": "<<Date(yyyy)>>"});
    for (template, link, wanted) in [
        ("h/{{Link(P,k)}}?k=<<Link(P,k)>>", json!("a/b?&"), "http://h/a%2Fb%3F%26?k=a%2Fb%3F%26"),
        ("h/{{Raw(Link(P,k))}}?k={{URL_ESCAPE(Link(P,k))}}", json!("a/b"), "http://h/a/b?k=a%2Fb"),
        ("h/?p={{page}}&c={{Cursor(c)}}&d={{Cursor(c, start=Date(yyyy))}}", json!(0), "http://h/?p=7&d=2024"),
        ("h/?a={{city}}&b={{URL_ESCAPE(city)}}", json!(0), "http://h/?a=a&b&b=a%26b"),
        ("h/?ids={{Link(P,k,batch=2)}}", json!(["a,b", 2]), "http://h/?ids=a%2Cb,2"),
        ("{{Link(P,k)}}?b=2", json!("https://x/y?a=%2f"), "https://x/y?a=%2f&b=2"),
        ("h/?s={{scripted}}", json!(0), "http://h/?s=%3C%3CDate(yyyy)%3E%3E"),
    ] {
        assert_eq!(url(template, variables.clone(), link).unwrap(), wanted);
    }
}

#[test]
fn a_value_cannot_change_the_path_or_host() {
    for (template, link) in [
        ("h/a/{{Link(P,k)}}/c", ".."),
        ("h/a/{{Link(P,k)}}", ""),
        ("h/a/.{{Link(P,k)}}", "."),
        ("h/a/{{Raw(Link(P,k))}}", "b/%2E%2e/c"),
        ("https://{{Link(P,k)}}.example.com/", "evil.test/"),
    ] {
        assert!(url(template, json!({}), link.into()).is_err(), "{template} with {link}");
    }
    let linked = |template| fill(&compile(&get(template), json!({}), Pass::Whole), &"x".into()).unwrap().linked;
    assert!(linked("https://{{Link(P,k)}}/a") && linked("https://api.example.com{{Raw(Link(P,k))}}"));
    assert!(!linked("https://{{Link(P,k)}}.example.com/a") && !linked("https://h/{{Link(P,k)}}"));
}

#[test]
fn values_are_written_for_their_place_in_json() {
    for (template, link, wanted) in [
        (r#"{"a": "x{{Link(P,k)}}", "b": {{Link(P,k)}}}"#, json!("\"\n"), json!({"a": "x\"\n", "b": "\"\n"})),
        (r#"{"a": "{{Link(P,k)}}", "b": {{Link(P,k)}}}"#, json!(5), json!({"a": "5", "b": 5})),
        (r#"{"a": "{{Link(P,k)}}"}"#, json!([1, "x"]), json!({"a": [1, "x"]})),
        (r#"{"a": "{{Cursor(c)}}", "b": {{Cursor(c)}}, "c": 1, "d": "{{Cursor(c)}}"}"#, json!(0), json!({"c": 1})),
        (r#"{"a": {"b": "{{Cursor(c)}}"}, "c": "x{{Cursor(c)}}"}"#, json!(0), json!({"a": {}, "c": "x"})),
        (
            r#"{"a": [{{Link(P,k,batch=9)}}], "b": {{Link(P,k,batch=9)}}}"#,
            json!(["x", 2]),
            json!({"a": ["x", 2], "b": ["x", 2]}),
        ),
        ("{ // \"{{PagCount(1)}}\n \"u\": \"a//b\" /* {{unset}} */ }", json!(0), json!({"u": "a//b"})),
        (r#"{"a": "{{JSON_ESCAPE(Link(P,k))}}"}"#, json!("\\"), json!({"a": "\\"})),
    ] {
        assert_eq!(serde_json::from_str::<Value>(&body("json", template, link)).unwrap(), wanted, "{template}");
    }
}

#[test]
fn values_are_escaped_for_xml() {
    let filled = body("xml", "<a>{{Link(P,k)}}<![CDATA[{{Link(P,k)}}]]></a>", json!("&]]>"));
    assert_eq!(filled, "<a>&amp;]]&gt;<![CDATA[&]]]]><![CDATA[>]]></a>");
}

#[test]
fn a_mistake_points_at_its_spot() {
    let mistake = |template: &str| compile(&get(template), json!({}), Pass::Whole).mistake().unwrap().to_string();
    assert_eq!(
        mistake("h?d={{Date(yyyy, -1Dya)}}"),
        "the parameter `d`: Date: offsets: `Dya` is not a unit\n    {{Date(yyyy, -1Dya)}}\n                 ^^^^^\n  \
         fix: did you mean `Day`?\n       for literal braces, write \\{{"
    );
    assert!(mistake("h/<<SkipCont(5)>>").contains("did you mean `SkipCount`?"));
    assert!(mistake("h/{{PageCount(5, strat=0)}}").contains("did you mean `start`?"));
    assert!(mistake("h/{{Link(P)}}").contains("`column` is missing"));
    assert!(mistake("h/{{PageCount(5}}").contains("out of place"));
}

#[test]
fn runaway_variables_are_mistakes() {
    let circle = compile(&get("h/{{a}}"), json!({"a": "{{b}}{{b}}", "b": "{{a}}{{a}}"}), Pass::Whole);
    assert!(circle.mistake().unwrap().to_string().contains("a → b → a"));
    let large = "x".repeat(1 << 20);
    let doubling: Value = (0..40)
        .map(|n| (format!("v{n}"), format!("{{{{v{}}}}}", n + 1).repeat(2)))
        .chain([("v40".into(), large)])
        .collect();
    assert!(compile(&get("h/{{v0}}"), doubling, Pass::Whole).mistake().unwrap().to_string().contains("256 MiB"));
}

#[test]
fn says_what_a_request_lacks() {
    let mut message = get("{{host}}/{{blank}}/:id?q={{unset}}&page={{PageCount({{size}})}}");
    message.headers = vec![Param::new("Authorization", "Bearer {{token}}"), Param::new("X-Note", "{{blank}}")];
    let lacks = compile(&message, json!({"host": "", "blank": "", "token": ""}), Pass::Whole).lacks();
    let named: Vec<_> = lacks.iter().map(|lack| lack.variable().unwrap_or(":")).collect();
    assert_eq!(named, ["host", "blank", "unset", "size", "token", ":"]);
}

#[test]
fn two_passes_give_what_one_does() {
    let mut message = get("{{base}}/{{Link(P,k)}}?p={{page}}&v={{v}}");
    message.headers = vec![Param::new("X", "{{Link(P,k)}} \\{{v}} {{v}}")];
    let (variables, link) =
        (json!({"base": "http://h", "page": "PageCount(5)", "v": "V"}), json!("{{{v}} <<Date(yy)>>"));
    let first = fill(&compile(&message, variables.clone(), Pass::Functions), &link).unwrap().message;
    assert_eq!((first.url.query[0].text(), first.url.query[1].text()), ("7", "{{v}}"));
    let second = fill(&compile(&first, variables.clone(), Pass::Variables), &link).unwrap().message;
    assert_eq!(second, fill(&compile(&message, variables, Pass::Whole), &link).unwrap().message);
}
