//! Flask-AppBuilder, whose lists have a bare `count` and take their page inside the parameter `q`.

use std::process::Command;

use crate::server::{Server, free_port, tool};
use crate::support::{Rider, get, records};

#[test]
fn a_list_is_read_whole_with_no_set_up() {
    let (rider, port) = (Rider::new(), free_port());
    let script = rider.write("appbuilder_api.py", include_str!("setups/appbuilder_api.py"));
    let mut python = Command::new(tool("py/bin/python"));
    let server = Server::start(port, python.args([script, &port.to_string(), "67"]).current_dir(rider.path("")));

    let lists = [("Bare", ""), ("Sized", "?q=(page_size:7)"), ("First", "?q=(page:0,page_size:7)")];
    let ran =
        rider.run(&lists.map(|(name, query)| get(name, &format!("/api/v1/shop/{query}"))), &[&server.base()]).exits(0);
    for (name, _) in lists {
        assert_eq!((ran.rows(name), &ran.entry(name)["evidence"]), (records(1..=67), &"counted".into()), "{name}");
    }
}
