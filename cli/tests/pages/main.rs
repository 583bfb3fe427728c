//! `ui` and `report`: over HTTP, and in a real browser.

mod chromium;
#[path = "../common/mod.rs"]
mod common;

use std::{
    io::{BufReader, Read, Write},
    net::TcpStream,
    process::Stdio,
};

use chromium::Chromium;
use common::{Running, Sandbox};
use serde_json::Value;

const MARKUP: &str = "<script>document.title='taken'</script><img src=x>";
const SALES: &str = r#"
pipeline: sales
schedule: daily
jobs:
  extract: {run: "true"}
  load:
    run: test $TIDEGATE_PERIOD != 2026-06-02 || { cat markup; exit 1; }
    needs: [extract, load@-1]
  bi_import: {run: "true", needs: all}
baselines:
  morning: {jobs: [bi_import], by: "06:00"}
"#;

fn sales() -> Sandbox {
    Sandbox::with(&[("sales.yaml", SALES), ("markup", MARKUP)])
}

/// The second of two days fails.
fn run(sandbox: &Sandbox) {
    sandbox.run(&["run", "sales.yaml", "--from", "2026-06-01", "--to", "2026-06-02"]).exits(1);
}

struct Ui {
    url: String,
    _process: Running,
}

impl Ui {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command(&["ui", "--port", "0", "--json"]);
        let mut process = Running(command.stdout(Stdio::piped()).spawn().unwrap());
        let stdout = BufReader::new(process.0.stdout.as_mut().unwrap());
        let mut printed = serde_json::Deserializer::from_reader(stdout).into_iter::<Value>();
        let url = printed.next().unwrap().unwrap()["url"].as_str().unwrap().into();
        Self { url, _process: process }
    }

    fn port(&self) -> &str {
        self.url.strip_prefix("http://127.0.0.1:").unwrap().trim_end_matches('/')
    }

    /// The status, and the whole response.
    fn ask(&self, request: &str, hosts: &[&str]) -> (u16, String) {
        let mut stream = TcpStream::connect(format!("127.0.0.1:{}", self.port())).unwrap();
        let hosts: String = hosts.iter().map(|host| format!("Host: {host}\r\n")).collect();
        write!(stream, "{request} HTTP/1.1\r\n{hosts}Connection: close\r\n\r\n").unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }
}

#[test]
fn the_site_only_reads_and_only_under_this_machines_names() {
    let sandbox = sales();
    let ui = Ui::start(&sandbox);
    assert!(ui.ask("GET /", &["localhost"]).1.contains("no pipelines yet"));
    assert!(!sandbox.exists(".tidegate"));
    run(&sandbox);

    for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8433", "[::1]", "[::1]:80"] {
        let (status, response) = ui.ask("GET /", &[host]);
        assert!(status == 200 && response.contains("sales.bi_import"), "{response}");
        assert!(response.contains("Content-Security-Policy: default-src 'none';"));
    }
    let foreign: [&[&str]; 5] = [
        &[],
        &["other.test"],
        &["localhost.other.test:80"],
        &["localhost:1@other.test"],
        &["localhost", "other.test"],
    ];
    for hosts in foreign {
        let (status, response) = ui.ask("GET /", hosts);
        assert!(status == 403 && !response.contains("sales"), "{response}");
    }
    for (request, status) in [
        ("POST /", 405),
        ("DELETE /grid?pipeline=sales", 405),
        ("GET /../sales.yaml", 404),
        ("GET /grid", 404),
        ("GET /job?pipeline=sales&job=%FF%00", 404),
        ("GET /run?pipeline=sales&period=99999-99", 404),
    ] {
        assert_eq!(ui.ask(request, &["localhost"]).0, status, "{request}");
    }
    let (status, response) = ui.ask("HEAD /", &["localhost"]);
    assert!(status == 200 && response.ends_with("\r\n\r\n"), "{response}");
    sandbox.run(&["ui", "--port", ui.port()]).exits(1).says("choose another with --port");
}

#[test]
fn a_report_names_what_it_lacks() {
    let sandbox = sales();
    sandbox.run(&["report"]).exits(1).says("no pipelines yet");
    assert!(!sandbox.exists("tidegate-report.html"));
    run(&sandbox);
    sandbox.run(&["report", "--out", "no/such.html"]).exits(1).says("cannot write no/such.html");
    let written = sandbox.json(&["report", "--out", "night.html"]);
    assert_eq!(written["bytes"], sandbox.read("night.html").len());
}

/// From the shut BI import to its cause, and on through every view.
fn tour(browser: &mut Chromium) {
    assert!(!browser.sees("BI imports").contains("Runtimes"));
    browser.click("a", "sales.bi_import");
    let job = browser.sees("Why it is not done");
    assert!(job.contains("tidegate rerun sales.load --period 2026-06-02"), "{job}");
    assert!(job.contains(MARKUP) && !job.contains("BI imports"), "{job}");
    assert_eq!(browser.evaluate("document.querySelectorAll('script, img').length"), 0);

    browser.click("nav a", "Graph");
    browser.sees("Critical cycle: load → load");
    browser.click("a.node", "extract");
    browser.sees("measured over 2 successful attempts");
    browser.click("nav a", "Timeline");
    browser.sees("key path");
    browser.click("a.lane", "load");
    browser.sees("Latest attempts");
    browser.click("nav a", "Drift");
    browser.sees("sales is stable");
    browser.click("nav a", "Pools");
    browser.sees("Load on default");

    browser.click("nav a", "Overview");
    browser.sees("BI imports");
    let tab = |browser: &mut Chromium| {
        browser.press("Tab");
        browser.evaluate("document.activeElement.textContent") == "sales"
    };
    assert!((0..40).any(|_| tab(browser)), "the tab key does not reach the pipeline");
    browser.press("Enter");
    browser.sees("bi_import BI");

    let background = |scheme| {
        browser.prefer(scheme);
        browser.evaluate("getComputedStyle(document.body).backgroundColor")
    };
    assert_eq!(["light", "dark"].map(background), ["rgb(246, 247, 249)", "rgb(16, 21, 28)"]);
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_browser_clicks_through_the_site_and_the_report() {
    let sandbox = sales();
    run(&sandbox);
    let ui = Ui::start(&sandbox);
    let mut browser = Chromium::start();
    browser.open(&ui.url);
    tour(&mut browser);
    browser.click("input[name=find]", "");
    browser.type_text("nothing");
    browser.press("Enter");
    browser.sees("No job has such a name");

    drop(ui);
    sandbox.run(&["report"]).success();
    browser.open(&format!("file://{}/tidegate-report.html", sandbox.path().display()));
    tour(&mut browser);
}
