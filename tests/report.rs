//! The `report` command. `scripts/check_report.py` tries the page in a browser.

use serde_json::Value;

use crate::support::*;

fn timeline_data(html: &str) -> Value {
    let (_, rest) = html.split_once("type=\"application/json\">").unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn names_stay_text_everywhere_on_the_page() {
    let name = "</script><img src=x>\"&";
    let sandbox = Sandbox::with_trace(&[host("user_annotation", name, 90, 60), kernel(name, 100, 50)]);
    let html = sandbox.run("report t.json -o -").success().stdout;
    assert!(!html.contains("<img") && html.contains("&lt;/script&gt;&lt;img src=x&gt;&quot;&amp;"));
    assert_eq!((html.matches("<script").count(), html.matches("</script").count()), (2, 2));
    assert!(timeline_data(&html)["names"][0].as_str().unwrap().contains("<img"));
}

#[test]
fn the_timeline_holds_exact_times() {
    let sandbox = Sandbox::with_trace(&[kernel("a", 100, 5), kernel("a", 110, 1)]);
    sandbox.run("report t.json").success();
    let data = timeline_data(&sandbox.read("report.html"));
    assert_eq!(data["lanes"][0]["numbers"], serde_json::json!([0, 5000, 0, 0, 100, 5000, 1000, 0, 0, 100]));
}

#[test]
fn a_trace_without_gpu_work_gets_a_report_without_figures() {
    let html = Sandbox::with_trace(&[host("cpu_op", "aten::add", 10, 5)]).run("report t.json -o -").success().stdout;
    assert!(html.contains("none recorded") && !html.contains("<figure>") && html.contains("<h2>Timeline"));
}

#[test]
fn a_question_without_an_answer_adds_no_section_and_no_warning() {
    let finished = Sandbox::with_trace(&[kernel("a", 100, 5)]).run("report t.json -o -").success();
    let absent = ["<h2>Shapes", "<h2>Memory", "<h2>Steps", "<h2>Ranks", "record_shapes", "class=\"banner\""];
    assert_eq!(absent.iter().find(|text| finished.stdout.contains(*text)), None);
    assert!(finished.stdout.contains("<dt>Window</dt><dd>5.000 µs") && !finished.stderr.contains("warning"));
}

#[test]
fn the_demo_writes_a_report_that_says_it_is_synthetic() {
    let sandbox = Sandbox::new();
    sandbox.run("demo -o d").success();
    let html = sandbox.read("d/report.html");
    let place = |heading: &str| html.find(&format!("<h2>{heading}</h2>")).unwrap();
    assert!(
        [
            "Findings",
            "Summary",
            "Figures",
            "Timeline",
            "Kernels",
            "Steps",
            "Idle time",
            "Memory",
            "Warnings",
            "Definitions"
        ]
        .map(place)
        .is_sorted()
    );
    let finding = &sandbox.json("summary d/synthetic.pt.trace.json")["findings"][0];
    assert!(html[place("Findings")..place("Summary")].contains(finding["evidence"].as_str().unwrap()));
    for title in ["Time budget", "Step time", "Roofline", "Memory over time"] {
        assert!(html.contains(&format!("<title>{title}</title>")), "{title}");
    }
    assert!(html[..place("Findings")].contains("Synthetic data"));
}
