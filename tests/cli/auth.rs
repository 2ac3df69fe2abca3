//! Signing in and staying signed in, over TLS and through proxies too.

use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Api, Call, Item, Reply, Rider, get, post, records, signal, wait_for};

/// Only the newest token works, for so many calls, and each refresh token works once.
#[derive(Default)]
struct Tokens {
    issued: usize,
    calls_left: usize,
}

/// Serves sign-ins at `/login` and `/oauth/token`, 29 rows at `/shops`, and one at each `/shops/ID`.
fn guarded(api: &Api, calls_a_token: usize, sign_in_millis: u64) -> Arc<Mutex<Tokens>> {
    let tokens = Arc::new(Mutex::new(Tokens::default()));
    let (issuing, checking) = (tokens.clone(), tokens.clone());
    api.on("/login|/oauth/token", move |call| {
        let (mut tokens, body) = (issuing.lock().unwrap(), String::from_utf8_lossy(&call.body));
        if body.contains("grant_type=refresh_token") && !body.contains(&format!("refresh-{}-", tokens.issued)) {
            return Reply::from(json!({"error": "invalid_grant"})).status(400);
        }
        *tokens = Tokens { issued: tokens.issued + 1, calls_left: calls_a_token };
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("{kind}-{}-", tokens.issued));
        let reply = Reply::from(json!({"access_token": access, "refresh_token": refresh})).delay(sign_in_millis);
        if call.path() == "/login" { reply.header("Set-Cookie", format!("sid={access}")) } else { reply }
    });
    api.on("/shops.*", move |call| {
        let mut tokens = checking.lock().unwrap();
        let sent = format!("{:?} {}", call.headers, String::from_utf8_lossy(&call.body));
        if tokens.calls_left == 0 || !sent.contains(&format!("access-{}-", tokens.issued)) {
            return Reply::from(json!({"error": "expired"})).status(401);
        }
        tokens.calls_left -= 1;
        call.path()
            .strip_prefix("/shops/")
            .map_or(records(1..=29).into(), |id| Reply::text("application/json", format!(r#"{{"id": {id}}}"#)))
    });
    tokens
}

fn oauth(api: &Api, more: &str) -> String {
    format!("[auth]\ntype = \"oauth2\"\ntoken_url = \"{}/oauth/token\"\nclient_id = \"reports\"\n{more}", api.url)
}

fn shops() -> [Item; 2] {
    [get("Shops", "/shops"), get("Shop", "/shops/{{Link(Shops, id)}}")]
}

/// The 30 calls need three tokens, and must take no more.
#[track_caller]
fn assert_renews(sign_in: Option<Item>, sign: impl Fn(Item) -> Item, settings: impl Fn(&Api) -> String) {
    let rider = Rider::new();
    let tokens = guarded(&rider.api, 12, 0);
    let items: Vec<Item> = sign_in.into_iter().chain(shops().map(sign)).collect();
    let ran = rider.run_job(&items, &settings(&rider.api), &["-vv"]).exits(0);
    assert_eq!(ran.ids("Shop"), (1..=29).collect::<Vec<_>>());
    assert_eq!(tokens.lock().unwrap().issued, 3);
    assert!(!(ran.stdout + &ran.stderr).contains("access-"));
}

fn sign_in() -> Item {
    post("Token", "/oauth/token", "{}")
}

fn bearer(item: Item) -> Item {
    item.auth("bearer", &[("token", "{{token}}")])
}

#[test]
fn an_oauth_token_is_renewed_once_for_all_calls() {
    assert_renews(None, |item| item, |api| oauth(api, ""));
    assert_renews(None, |item| item, |api| oauth(api, "username = \"ann\"\npassword = \"open-sesame\""));
}

#[test]
fn a_sign_in_request_is_sent_again_however_its_token_is_passed_on() {
    let (value, plain) = ("{{Value(Token, $.access_token)}}", |_: &Api| String::new());
    assert_renews(Some(sign_in()), |item| item.header("X-Token", value), plain);
    assert_renews(Some(sign_in().after("pm.environment.set('token', pm.response.json().access_token)")), bearer, plain);
    assert_renews(Some(post("Login", "/login", "{}")), |item| item, plain);
    let in_body = |mut item: Item| {
        item.0["request"]["method"] = "POST".into();
        item.body(json!({"mode": "raw", "raw": format!(r#"{{"ticket": "{value}"}}"#)}))
    };
    assert_renews(Some(sign_in()), in_body, |_| "request.Shops.read = true\nrequest.Shop.read = true".into());
}

#[test]
fn a_script_that_keeps_its_own_token_signs_in_again_after_a_401() {
    let script = "if (!(pm.environment.get('until') > Date.now())) {
        pm.sendRequest({url: pm.variables.get('baseUrl') + '/oauth/token', method: 'POST'}, (_, response) => {
            pm.environment.set('token', response.json().access_token);
            pm.environment.set('until', Date.now() + 3600e3);
        });
    }";
    assert_renews(None, |item| bearer(item).before(script), |_| String::new());
}

#[test]
fn a_401_for_a_token_that_never_worked_is_the_answer() {
    let rider = Rider::new();
    let tokens = guarded(&rider.api, 0, 0);
    let items: Vec<Item> = (0..10).map(|at| get(&format!("R{at}"), "/shops")).collect();
    rider.run_job(&items, &oauth(&rider.api, ""), &[]).failed("R9", &["401", "expired"]);
    assert_eq!(tokens.lock().unwrap().issued, 2);
}

#[test]
fn a_sign_in_that_gives_no_token_fails_what_needs_one() {
    let rider = Rider::new();
    rider.api.always("/oauth/token", json!({"second_factor": true}));
    let sign_in = sign_in().after("pm.environment.set('token', pm.response.json().access_token)");
    rider.run(&[sign_in, bearer(get("Shops", "/shops"))], &[]).failed("Shops", &["`token`", "empty"]);
    assert_eq!(rider.api.targets(), ["/oauth/token"]);
}

#[test]
fn processes_side_by_side_never_spend_a_refresh_token_twice() {
    let rider = Rider::new();
    let tokens = guarded(&rider.api, 1000, 200);
    let job = rider.job(&shops(), &oauth(&rider.api, "refresh_token = \"refresh-0-\""));
    for night in 1..=2 {
        tokens.lock().unwrap().calls_left = 0;
        let runs = ["a", "b", "c"].map(|out| rider.command(&["run", job, "--out", out]).spawn().unwrap());
        for run in runs {
            let output = run.wait_with_output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
        assert_eq!(rider.api.seen("/oauth/token").len(), night);
    }
    let holds_it = |path: &_| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("refresh-2-");
    let saved: Vec<_> = rider.files("").into_iter().filter(holds_it).collect();
    assert!(saved.len() == 1 && saved[0].parent().unwrap().ends_with("postrider/tokens"), "{saved:?}");
    assert_eq!(saved[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn an_interrupted_run_still_saves_the_refresh_token_that_is_on_its_way() {
    let rider = Rider::new();
    guarded(&rider.api, 1000, 3000);
    let job = rider.job(&shops(), &oauth(&rider.api, "refresh_token = \"refresh-0-\""));
    let mut run = rider.command(&["run", job]).spawn().unwrap();
    wait_for(|| !rider.api.calls().is_empty());
    signal(&run, "INT");
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(rider.run_file(job, &[]).exits(0).rows("Shops"), records(1..=29));
}

/// Puts TLS that wants a client certificate in front of the API, and writes the PEM files for it. Gives its URL.
fn behind_tls(rider: &Rider, runtime: &tokio::runtime::Runtime) -> String {
    let named = |name: &str| {
        let mut params = CertificateParams::new([name.to_string()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let mut authority = named("authority.test");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let [(server, server_key), (client, client_key)] = ["127.0.0.1", "client.test"].map(|name| {
        let key = KeyPair::generate().unwrap();
        (named(name).signed_by(&key, &authority).unwrap(), key)
    });
    rider.write("pem/ca.pem", authority.pem());
    rider.write("pem/client.pem", client.pem());
    rider.write("pem/client.key", client_key.serialize_pem());

    let mut roots = rustls::RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![server.der().clone()], server_key.serialize_der().try_into().unwrap());
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, api) = (format!("https://{}", listener.local_addr().unwrap()), rider.api.url.replace("http://", ""));
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, api) = (acceptor.accept(stream).into_fallible(), api.clone());
            tokio::spawn(async move {
                match handshake.await {
                    Ok(mut front) => {
                        tokio::io::copy_bidirectional(&mut front, &mut TcpStream::connect(api).await?).await.map(drop)
                    }
                    // To close with bytes unread would reset the connection before the client has seen the alert.
                    Err((_, mut stream)) => tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop),
                }
            });
        }
    });
    url
}

#[test]
fn the_job_file_gives_a_private_authority_and_a_client_certificate() {
    let (rider, runtime) = (Rider::new(), tokio::runtime::Runtime::new().unwrap());
    rider.api.always("/shops", records(1..=3));
    let items = [get("Shops", &format!("{}/shops", behind_tls(&rider, &runtime)))];
    let (ca, own) = ("ca = \"pem/ca.pem\"", "client_cert = \"pem/client.pem\"\nclient_key = \"pem/client.key\"");
    let run = |tls: &str| rider.run_job(&items, &format!("[tls]\n{tls}"), &[]);

    run(own).failed("Shops", &["TLS failed", "`ca`"]);
    run(ca).failed("Shops", &["TLS failed", "`client_cert`"]);
    run("ca = \"pem/none.pem\"").refused(&["none.pem"]);
    assert!(rider.api.calls().is_empty());
    assert_eq!(run(&format!("{ca}\n{own}")).exits(0).rows("Shops"), records(1..=3));
    assert_eq!(run(&format!("insecure = true\n{own}")).exits(0).rows("Shops"), records(1..=3));
}

#[test]
fn the_proxy_variables_are_obeyed() {
    let (rider, proxy) = (Rider::new(), Api::new());
    rider.api.always("/shops", records(1..=1));
    proxy.always("http://.*/shops", records(2..=2));
    let (collection, address) =
        (rider.collection(&[get("Shops", "/shops")]), proxy.url.replace("//", "//ann:open-sesame@"));
    let run = |flags: &[&str], variables: &[(&str, &str)]| {
        rider.finish(rider.command(&["run", collection, "--json"]).args(flags).envs(variables.iter().copied()))
    };
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        assert_eq!(run(&[], &[(name, &address)]).exits(0).ids("Shops"), [2], "{name}");
    }
    assert!(rider.api.calls().is_empty());
    let is_signed = |call: &Call| call.header("Proxy-Authorization") == Some("Basic YW5uOm9wZW4tc2VzYW1l");
    assert!(proxy.calls().iter().all(is_signed));
    assert_eq!(run(&[], &[("HTTP_PROXY", &address), ("NO_PROXY", "127.0.0.1")]).exits(0).ids("Shops"), [1]);

    proxy.always(".*", Reply::from(Value::Null).status(407));
    let secure = format!("--var=baseUrl={}", rider.api.url.replace("http", "https"));
    let ran =
        run(&[&secure, "--retry-delay=0"], &[("HTTPS_PROXY", &address)]).failed("Shops", &["proxy", "HTTPS_PROXY"]);
    assert_eq!(proxy.calls().last().unwrap().method, "CONNECT");
    assert!(!(ran.stdout + &ran.stderr).contains("open-sesame"));
}

#[test]
fn a_next_link_gets_the_token_that_was_renewed() {
    let (rider, mut issued) = (Rider::new(), 0);
    rider.api.on("/login", move |_| {
        issued += 1;
        json!({"access_token": format!("access-{issued}-token")})
    });
    rider.api.on("/t", |call| match (call.query("access_token").unwrap(), call.number("p")) {
        (token, None) => json!({"data": records(1..=1), "next": format!("/t?access_token={token}&p=2")}).into(),
        (token, _) => {
            Reply::from(json!({"data": records(2..=2)})).status(if token == "access-1-token" { 401 } else { 200 })
        }
    });
    let items = [post("Login", "/login", "{}"), get("T", "/t?access_token={{Value(Login, access_token)}}")];
    assert_eq!(rider.run(&items, &[]).exits(0).ids("T"), [1, 2]);
}

#[test]
fn a_password_that_a_script_sends_is_refused_once() {
    let rider = Rider::new();
    rider.api.always("/.*", Reply::from(json!({})).status(401));
    let code = "pm.sendRequest({url: pm.variables.get('baseUrl') + '/token', method: 'POST'}, () => {});";
    rider.run(&["A", "B", "C"].map(|name| get(name, "/t").before(code)), &[]).exits(1);
    assert_eq!(rider.api.seen("/token").len(), 1);
}

#[test]
fn a_token_in_an_answer_that_is_not_understood_is_masked() {
    let rider = Rider::new();
    rider.api.always("/oauth/token", json!({"data": {"access_token": "hush-token"}}));
    let ran = rider
        .run_job(&shops(), &oauth(&rider.api, "client_secret = 's3cret'"), &[])
        .failed("Shops", &["no access_token"]);
    assert!(!ran.stdout.contains("hush") && !ran.stderr.contains("hush"));
}
