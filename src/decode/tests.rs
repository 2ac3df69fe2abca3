//! Whole responses, from bytes to rows.

use std::io::Write;

use serde_json::{Value, json};

use super::*;
use crate::model::{Format, Path, Result};
use crate::spool::{Blob, Spool};

fn read(body: impl AsRef<[u8]>, content_type: &str, reading: &Reading) -> Result<Page> {
    skim(bytes::Bytes::copy_from_slice(body.as_ref()).into(), Some(content_type), reading, &std::env::temp_dir())
}

fn at(rows: &str) -> Reading {
    Reading { rows: Some(Path::parse(rows).unwrap()), ..Reading::default() }
}

fn rows(body: impl AsRef<[u8]>, content_type: &str, reading: &Reading) -> Result<Value> {
    read(body, content_type, reading)?.rows.values(true).map(Value::Array)
}

fn failure(body: impl AsRef<[u8]>, content_type: &str, reading: &Reading) -> String {
    rows(body, content_type, reading).unwrap_err().to_string()
}

fn two() -> Value {
    json!([{"id": 1}, {"id": 2}])
}

#[test]
fn rows_are_found_in_envelopes_and_the_choice_can_be_repeated() {
    for (envelope, path) in [
        ("ROWS", "$[:]"),
        (r#"{"total_count":2,"incomplete_results":false,"items":ROWS}"#, "$.items"),
        (r#"{"object":"list","url":"/v1","has_more":false,"data":ROWS}"#, "$.data"),
        (r#"{"ok":true,"messages":ROWS,"response_metadata":{"next_cursor":""}}"#, "$.messages"),
        (r#"{"expand":"x","startAt":0,"maxResults":50,"total":2,"issues":ROWS,"names":{"a":"b"}}"#, "$.issues"),
        (r#"{"totalSize":2,"done":true,"records":ROWS}"#, "$.records"),
        (r#"{"@odata.context":"c","@odata.count":2,"value":ROWS}"#, "$.value"),
        (r#"{"d":{"__count":"2","results":ROWS}}"#, "$.d.results"),
        (r#"{"results":ROWS,"paging":{"next":{"after":"2"}}}"#, "$.results"),
        (r#"{"tickets":ROWS,"meta":{"has_more":false},"links":{"next":null}}"#, "$.tickets"),
        (r#"{"kind":"x#list","etag":"e","incompleteSearch":false,"files":ROWS}"#, "$.files"),
        (
            r#"{"object":"list","results":ROWS,"next_cursor":null,"type":"page","page":{},"request_id":"r"}"#,
            "$.results",
        ),
        (r#"{"records":ROWS,"offset":"itr"}"#, "$.records"),
        (r#"{"Parameters":ROWS,"NextToken":null}"#, "$.Parameters"),
        (r#"{"schemas":["urn:x"],"metadata":[{"n":2}],"Resources":ROWS}"#, "$.Resources"),
        (r#"{"_embedded":{"orders":ROWS},"_links":{"curies":[{"name":"x"}]},"page":{"size":2}}"#, "$._embedded.orders"),
        (r#"{"content":ROWS,"pageable":{"unpaged":false},"sort":[],"last":true,"numberOfElements":2}"#, "$.content"),
        (r#"{"jsonapi":{"version":"1.1"},"data":ROWS,"included":[{"id":3}]}"#, "$.data"),
        (r#"{"took":1,"timed_out":false,"_shards":{"failed":0},"hits":{"max_score":1,"hits":ROWS}}"#, "$.hits.hits"),
        (r#"{"Id":"x","Status":"OK","ProviderName":"p","DateTimeUTC":"d","Invoices":ROWS}"#, "$.Invoices"),
        (r#"{"QueryResponse":{"Customer":ROWS,"startPosition":1},"time":"t"}"#, "$.QueryResponse.Customer"),
        (r#"{"meta":{"key":"calls"},"other":[{"a":1}],"calls":ROWS}"#, "$.calls"),
        (r#"{"calls":ROWS,"end":1,"first_page_uri":"u","next_page_uri":null,"uri":"u"}"#, "$.calls"),
        (r#"{"database":"d","table":"t","rows":[[1],[2]],"columns":["id"],"next":null,"next_url":null}"#, "$.rows"),
        (r#"{"jsonrpc":"2.0","id":1,"result":ROWS}"#, "$.result"),
        (r#"{"data":{"users":{"edges":[{"node":{"id":1}},{"node":{"id":2}}]}}}"#, "$.data.users.edges[*].node"),
        (
            r#"{"resourceType":"Bundle","id":"b","link":[{"relation":"self"}],
                "entry":[{"fullUrl":"u","resource":{"id":1}},{"resource":{"id":2}}]}"#,
            "$.entry[*].resource",
        ),
        ("<r><row id='1'/><total>2</total><row id='2'/></r>", "/r/row"),
        (
            "<s:Envelope><s:Body><Order id='1'/><Order id='2'/><Next>a</Next></s:Body></s:Envelope>",
            "/Envelope/Body/Order",
        ),
        ("<feed><id>f</id><link rel='a'/><link rel='b'/><entry id='1'/><entry id='2'/></feed>", "/feed/entry"),
        ("<!DOCTYPE a [<!ELEMENT a ANY>]><a><title>t</title><!-- <b> --><b id='1'/><b id='2'/></a>", "/a/b"),
    ] {
        let body = envelope.replace("ROWS", &two().to_string());
        let page = read(&body, "", &Reading::default()).unwrap();
        assert_eq!((page.rows_path.as_ref().map(Path::as_str), page.count), (Some(path), 2), "{body}");
        assert_eq!(page.last_row().unwrap(), Some(json!({"id": 2})), "{body}");
        assert_eq!(rows(&body, "", &at(path)).unwrap(), two(), "{body}");
    }
}

#[test]
fn an_empty_page_has_no_rows_and_decides_nothing() {
    for body in [
        "",
        "[ ]",
        "{}",
        "null",
        r#"{"data":[],"included":[{"id":1}]}"#,
        r#"{"data":null}"#,
        r#"{"tickets":[],"sort_by":["created"]}"#,
        r#"{"_links":{"self":{"href":"h"}},"page":{"totalElements":0}}"#,
        r#"{"QueryResponse":{},"time":"t"}"#,
        r#"{"resourceType":"Bundle","id":"b","total":0,"link":[{"relation":"self"}]}"#,
        "<orders>\n</orders>",
        "<Envelope><Body><ListResponse><Orders/></ListResponse></Body></Envelope>",
    ] {
        let page = read(body, "", &Reading::default()).unwrap();
        assert_eq!((page.count, page.rows_path), (0, None), "{body}");
        assert_eq!(read(body, "", &at("$.a.b")).unwrap().count, 0, "{body}");
    }
}

#[test]
fn an_object_with_data_of_its_own_is_one_row() {
    for row in [
        json!({"id": 7, "total": 3, "items": two()}),
        json!({"city": "Oslo", "hourly": two()}),
        json!({"id": 1, "success": false, "errors": ["kept"]}),
        json!({"status": "ok"}),
        json!({"count": 0}),
    ] {
        assert_eq!(rows(row.to_string(), "", &Reading::default()).unwrap(), json!([row]));
    }
    assert_eq!(read(r#"{"message":"nothing yet"}"#, "", &Reading::default()).unwrap().rows_path, None);
    let page = read(r#"{"data":{"id":1,"lines":[{"n":5}]}}"#, "", &Reading::default()).unwrap();
    assert!(page.note.as_ref().unwrap().contains(r#"rows = "$.data.lines""#));
    assert_eq!(page.query(&Path::parse("data.lines[0].n").unwrap()).unwrap(), [5]);
    for body in
        ["<orders><order id='1'><t>a</t><t>b</t></order></orders>", "<r><order id='1'><t>a</t><t>b</t></order></r>"]
    {
        let paged = Reading { paged: true, ..Reading::default() };
        assert_eq!(rows(body, "", &paged).unwrap(), json!([{"id": 1, "t": ["a", "b"]}]));
    }
}

#[test]
fn a_doubt_about_the_rows_fails_with_the_paths() {
    let both = r#"{"users":[{"id":1}],"teams":[{"id":2}]}"#;
    assert!(failure(both, "", &Reading::default()).contains("$.users or $.teams"));
    assert!(failure(both, "", &at("$.people")).contains("nothing is at $.people, but there are rows at $.users"));
    assert!(failure(both, "", &at("$.users[*].typo")).contains("$.users"));
    assert!(failure(both, "", &at("$[:]")).contains("top-level"));
    assert!(failure(r#"{"users":[{"id":1}],"data":"try later"}"#, "", &at("$.data")).contains("try later"));
    assert_eq!(read(both, "", &Reading { lenient: true, ..Reading::default() }).unwrap().candidates.len(), 2);
}

#[test]
fn any_path_can_select_the_rows() {
    let json = r#"{"a":[{"kids":[{"id":1}]},{"kids":[]},{"kids":[{"id":2}]}],"by":{"x":{"id":1},"y":{"id":2}}}"#;
    let xml = "<r><a><kid id='1'/></a><a><kid id='2'/></a></r>";
    for (body, path) in [
        (json, "$.a[*].kids[*]"),
        (json, "a[*].kids"),
        (json, "$..kids"),
        (json, "$.by.*"),
        (json, "$.a[0,2].kids[?@.id]"),
        (xml, "/r/a/kid"),
        (xml, "//kid"),
        (xml, "/r/a/*"),
        (xml, "$.r.a[*].kid[*]"),
        ("{\"d\":[{\"id\":1}]}\n{\"d\":[{\"id\":2}]}", "$.d"),
        ("id\n1\n2\n3\n", "$[?@.id < 3]"),
    ] {
        let content_type = if body.starts_with("id") { "text/csv" } else { "" };
        assert_eq!(rows(body, content_type, &at(path)).unwrap(), two(), "{path}");
    }
    let page = read(r#"{"d":[{"id":1},{"id":2}]}"#, "", &at("$.d[?@.id == 1]")).unwrap();
    assert_eq!((page.count, page.rows.len(), page.last_row().unwrap()), (2, 1, Some(json!({"id": 2}))));
}

#[test]
fn a_failure_inside_a_good_status_is_a_failure() {
    for (body, word) in [
        (r#"{"ok":false,"error":"invalid_auth"}"#, "invalid_auth"),
        (r#"{"data":{"a":[{"id":1}]},"errors":[{"message":"field gone"}]}"#, "field gone"),
        (r#"{"data":null,"errors":[{"message":"field gone"}]}"#, "field gone"),
        (r#"{"error":{"code":4,"message":"quota"}}"#, "quota"),
        (r#"{"success":false,"data":[]}"#, "success"),
        (r#"{"timed_out":true,"hits":{"hits":[{"id":1}]}}"#, "timed_out"),
        ("<s:Envelope><s:Body><s:Fault><faultstring>no</faultstring></s:Fault></s:Body></s:Envelope>", "SOAP Fault"),
        ("<Error><Code>Denied</Code></Error>", "Denied"),
        ("<!DOCTYPE html><p>Sign in", "HTML page, not data: Sign in"),
        (r#"[{"id":1},{"id""#, "JSON"),
        ("<a><b></a>", "XML"),
        (r#"{"success":false,"error":"declined","transaction_id":"t"}"#, "declined"),
        (r#"{"error":{"message":"quota"},"id":null}"#, "quota"),
        (r#"{"error":"Forbidden","path":"/","method":"GET","host":"h","status":403}"#, "Forbidden"),
        (r#"{"success":"False","data":[]}"#, "success"),
        ("Service is down", "Service is down"),
        (&"[".repeat(129), "nest"),
        (&"<a>".repeat(129), "nest"),
    ] {
        for reading in [Reading::default(), at("$"), at("$.data")] {
            assert!(failure(body, "", &reading).contains(word), "{body} at {:?}", reading.rows);
        }
    }
    let reading = Reading { fail_when: Path::parse("$.d[*].bad").ok(), ..Reading::default() };
    assert!(failure(r#"{"d":[{"bad":0},{"bad":"why"}]}"#, "", &reading).contains("why"));
}

#[test]
fn trouble_does_not_pass_for_an_empty_page_or_for_a_row() {
    let paged = Reading { paged: true, ..Reading::default() };
    for body in [
        r#"{"code":429,"message":"slow down","data":[]}"#,
        r#"{"status":"fail"}"#,
        r#"{"data":[],"meta":{"code":401}}"#,
        r#"{"data":null,"code":40101,"msg":"token invalid"}"#,
        "<r><status>500</status><items/></r>",
        r#"{"isSuccess":false,"data":[]}"#,
        "<errors><error>a</error><error>b</error></errors>",
    ] {
        assert!(failure(body, "", &paged).contains("reports a failure"), "{body}");
    }
    assert!(failure(r#"{"statusCode":401,"message":"No"}"#, "", &Reading::default()).contains("401"));
    let remembered = |path| Reading { remembered: true, ..at(path) };
    assert!(failure(r#"{"message":"Internal server error"}"#, "", &remembered("$")).contains("Internal"));
    assert!(failure(b"\x89PNG\0", "", &at("$.data")).contains("is a file"));
    assert!(failure("<!-- <a> --><h2>Down</h2>", "text/html", &paged).contains("HTML"));
    let reading = |format| Reading { format: Some(format), ..Reading::default() };
    assert!(failure("Service Unavailable", "text/plain", &reading(Format::Csv)).contains("Unavailable"));
    assert!(failure(r#"{"error":"x","message":"busy"}"#, "", &reading(Format::Ndjson)).contains("busy"));
    let filter = Reading { fail_when: Path::parse("$[?@.state == 'bad']").ok(), ..Reading::default() };
    assert!(failure(r#"{"state":"bad","data":[]}"#, "", &filter).contains("fail_when"));
    let books = "<c><book><review>1</review></book><book><review>2</review></book></c>";
    assert!(failure(books, "", &remembered("/c/book/review")).contains("/c/book or /c/book/review"));
}

#[test]
fn what_stands_beside_no_rows_is_not_the_rows() {
    let beside = r#"{"tickets":[],"groups":[{"id":9}],"count":0}"#;
    assert!(failure(beside, "", &Reading::default()).contains("$.tickets or $.groups"));
    for (body, count) in [
        (r#"{"metadata":[{"k":1}],"data":null}"#, 0),
        (r#"{"total":0,"data":[{"id":1}],"links":[]}"#, 1),
        (r#"{"keys":["a","b"],"prefixes":[]}"#, 2),
    ] {
        assert_eq!(read(body, "", &Reading::default()).unwrap().count, count, "{body}");
    }
    assert_eq!(read("<feed><id>f</id><title>t</title></feed>", "", &at("/feed/entry")).unwrap().count, 0);
    let post = json!({"id": 1, "tags": ["a", "b"]});
    assert_eq!(rows(post.to_string(), "", &Reading { paged: true, ..Reading::default() }).unwrap(), json!([post]));
}

#[test]
fn a_filter_sees_all_that_it_asks_about() {
    let items = json!([{"a": 1, "b": {"c": [1]}, "d e": 2}, {"a": 2, "ab": 2}, 3, [4]]);
    for filter in ["@.a == 2", "@.b.c[0] == @.a", "!@.b", "@['d e']", "@ == 3", "length(@) == 3", "@.*", "@..c"] {
        let path = format!("$[?{filter}]");
        let wanted: Value = Path::parse(&path).unwrap().select(&items).into_iter().cloned().collect();
        assert_eq!(rows(items.to_string(), "", &at(&path)).unwrap(), wanted, "{filter}");
    }
}

#[test]
fn queries_see_the_whole_document() {
    let query = |body: &str, path| {
        let lenient = Reading { lenient: true, ..Reading::default() };
        Value::from(read(body, "", &lenient).unwrap().query(&Path::parse(path).unwrap()).unwrap())
    };
    let json = r#"{"data":[{"id":1},{"id":2}],"page":{"next":"n"}}"#;
    let found = ["page.next", "$..next", "data[-1].id", "$..id"].map(|path| query(json, path));
    assert_eq!(found, [json!(["n"]), json!(["n"]), json!([2]), json!([1, 2])]);
    let xml = "<r><o id='1'/><o id='2'/><next kind='k'>007</next></r>";
    assert_eq!(["/r/next", "/r/o/@id"].map(|path| query(xml, path)), [json!(["007"]), json!(["1", "2"])]);
    assert_eq!(query("a plain token\n", "$"), json!(["a plain token"]));
}

#[test]
fn csv_as_people_export_it() {
    let wanted = json!([{"id": 1, "name": "a,b\n\"c\""}, {"id": 2, "name": "5\" é"}]);
    let clean = "id,name\n1,\"a,b\n\"\"c\"\"\"\n2,5\" é\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(clean.as_bytes()).unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let gzip = gzip.finish().unwrap();
    for (name, bytes) in [("manifest.json", &b"{}"[..]), ("people.txt.gz", &gzip)] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.into(),
        format!("\u{feff}People\n\n{clean}\n,\n"),
        format!("People\n{clean}"),
        format!("People, January\n{clean}"),
        format!("Made:,2024-01-31\nBy:,Ann\n{clean}"),
        format!("People, by id\n\n{clean}id,name\n"),
        "sep=;\r\nPeople;;\r\nid;name;\r\n1;\"a,b\n\"\"c\"\"\";\r\n;;\r\n2;5\" é;".into(),
        "id , name\n1  , \"a,b\n\"\"c\"\"\"\n2  , 5\" é\n".into(),
        "id\tname\r1\t\"a,b\n\"\"c\"\"\"\r2\t5\" é\r".to_string(),
    ];
    for body in texts.map(String::into_bytes).into_iter().chain([gzip, zip.finish().unwrap().into_inner(), utf16]) {
        assert_eq!(
            rows(&body, "text/csv", &Reading::default()),
            Ok(wanted.clone()),
            "{}",
            String::from_utf8_lossy(&body)
        );
    }
    let repeated = rows("a,a,,a_2\n1,2,3,4\n", "text/csv", &Reading::default()).unwrap();
    assert_eq!(repeated, json!([{"a": 1, "a_3": 2, "column_3": 3, "a_2": 4}]));
    for (body, count) in [
        ("Orders\nid,name\n", 0),
        ("Name:,City:\nAnn,Paris\nBob,Rome", 2),
        ("name;qty\r\n;\r\nAnn;\r\nBob;3", 2),
        ("\"a\rb\",c\n1,2\n3,4\n", 2),
        ("sep=;\nname\nAnn\n", 1),
    ] {
        assert_eq!(read(body, "text/csv", &Reading::default()).unwrap().count, count, "{body}");
    }
    let lists = rows("ids\n1;2\n3;4\n", "text/csv", &Reading::default()).unwrap();
    assert_eq!(lists, json!([{"ids": "1;2"}, {"ids": "3;4"}]));
    for body in [
        "a,b\n1,2,3\n4,5,6\n",
        "a,b\n1,2\n3,4\nTotal: 2\n",
        "price\n1,5\n2,5\n",
        "name,born\n\nAnn,later\nBob,2020-01-01\n",
        "home town\nDen Haag, NL\nOslo, NO\n",
        "tags\nred;big\nblue;small\n",
        "Report,2024-01-31\nid,name\n1,Ann\n",
    ] {
        assert!(failure(body, "text/csv", &Reading::default()).contains("ambiguous"), "{body}");
    }
}

#[test]
fn a_body_on_disk_reads_as_it_does_in_memory() {
    let text = |n: usize| "]\\\\\\\"x".repeat(n % 40);
    let each = |row: &dyn Fn(usize) -> String, between| (0..9000).map(row).collect::<Vec<_>>().join(between);
    let object = |n| format!(r#"{{"id":{n},"t":["{}"]}}"#, text(n));
    for body in [
        format!(r#"{{"data":[{}],"next":"n"}}"#, each(&object, ", ")),
        each(&object, "\r\n"),
        format!("<r>{}</r>", each(&|n| format!("<o id='{n}' a='>'><![CDATA[</o>{}]]></o>", text(n)), "")),
        format!("id,t\n{}", each(&|n| format!("{n},\"\n{}\"", text(n).replace('"', "\"\"")), "\n")),
    ] {
        let on_disk: Blob = Spool::new(&std::env::temp_dir()).append(body.as_bytes()).unwrap();
        let page = skim(on_disk, None, &Reading::default(), &std::env::temp_dir()).unwrap();
        let mut ids = Vec::new();
        page.rows.pick(&["id".into()], &mut |values| ids.push(values[0].clone().unwrap())).unwrap();
        assert_eq!(ids, (0..9000).collect::<Vec<_>>());
        assert_eq!((page.digest(), page.rows.memory()), (read(&body, "", &Reading::default()).unwrap().digest(), 0));
    }
}

#[test]
fn columns_are_picked_by_name_or_path() {
    let page =
        read(r#"[{"a.b":1,"a":{"b":2},"l":[{"x":3},{"x":[4]}]},{"a":{"b":null}}]"#, "", &Reading::default()).unwrap();
    let mut picked = Vec::new();
    page.rows.pick(&["a.b".into(), "l.x".into()], &mut |values| picked.push(values.to_vec())).unwrap();
    assert_eq!(picked, [[Some(json!(1)), Some(json!([3, 4]))], [Some(Value::Null), None]]);
    assert_eq!(page.rows.column_names().unwrap(), ["a.b", "a", "l"]);
}

#[test]
fn damaged_bodies_never_panic() {
    let seeds = [
        r#"{"data":[{"a":"\u00e9\\é","b":[1.5e3,null]},{"a":true}],"next":{"x":"y"}}"#,
        "<?xml version='1.0'?><r a='1'><o><![CDATA[é]]>&amp;<p/><p/></o><o x:b=\"2\"/><!-- c --></r>",
        "t\n\na; \"b\" ;c\r\n1,5;\"x\n\"\"é\";\r\n2;;3\n",
    ];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(7), 0);
    for round in 0..6000 {
        let mut body = seeds[round % 3].as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            let (at, from) = (random.usize(..body.len()), random.usize(..body.len()));
            match random.u8(..4) {
                0 => drop(body.remove(at)),
                1 => body.truncate(at.max(5)),
                _ => body.insert(at, body[from]),
            }
        }
        accepted += usize::from(rows(&body, ["", "", "text/csv"][round % 3], &Reading::default()).is_ok());
    }
    assert!((500..5500).contains(&accepted), "{accepted}");
}

#[test]
fn a_header_of_one_name_throughout_gives_every_column_its_own() {
    let body = format!("{}\n{}\n", ["a"; 3000].join(","), ["1"; 3000].join(","));
    assert_eq!(read(body, "text/csv", &Reading::default()).unwrap().rows.column_names().unwrap().len(), 3000);
}
