//! What people see, and where it is written.

use std::process::Stdio;

use kernscope_fixtures::TrainingRun;

use crate::support::*;

fn generated() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.json", TrainingRun::default().generate().json);
    sandbox
}

#[test]
fn screens() {
    let sandbox = generated();
    for (name, arguments) in [
        ("summary", "summary t.json"),
        ("kernels", "kernels t.json --top 6"),
        ("copies", "copies t.json"),
        ("steps", "steps t.json"),
        ("idle", "idle t.json"),
        ("cpu", "cpu t.json --top 3"),
        ("markdown", "kernels t.json --by class --top 3 --format markdown"),
        ("latex", "kernels t.json --top 3 --format latex"),
    ] {
        insta::assert_snapshot!(name, sandbox.run(arguments).success().stdout);
    }
}

#[test]
fn the_demo_says_that_it_is_synthetic_and_leaves_its_trace() {
    let sandbox = Sandbox::new();
    assert!(sandbox.run("demo").success().stdout.contains("synthetic)"));
    let summary = sandbox.json("summary kernscope-demo/synthetic.pt.trace.json");
    assert_eq!(summary["sources"][0]["synthetic"], true);
    assert_eq!(summary["kernels"]["total_ns"], TrainingRun::default().generate().truth.kernel_total_ns);
}

#[test]
fn a_narrow_terminal_is_not_overrun() {
    let sandbox = generated();
    for arguments in ["summary t.json", "kernels t.json", "copies t.json"] {
        let finished = Finished::from(sandbox.command(arguments).env("COLUMNS", "48").output().unwrap()).success();
        assert!(finished.stdout.lines().all(|line| line.chars().count() <= 48), "{}", finished.stdout);
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let names = ["\u{1b}[2J\u{9b}wipe", "=1+1", "<script>x</script>|", r"a_b & 100% \input{x}"];
    let sandbox = Sandbox::with_trace(&names.map(|name| kernel(name, 10, 5)));
    let output = |format: &str| sandbox.run(&format!("kernels t.json --format {format}")).success().stdout;
    for format in ["table", "json", "csv", "markdown", "latex"] {
        assert!(!output(format).contains(['\u{1b}', '\u{9b}']), "{format}");
    }
    assert!(output("csv").contains("\n'=1+1,"));
    assert!(output("markdown").contains(r"&lt;script&gt;x&lt;/script&gt;\|"));
    assert!(output("latex").contains(r"a\_b \& 100\% \textbackslash{}input\{x\}"));
    assert_eq!(sandbox.json("kernels t.json --sort name")["rows"][0]["name"], names[0]);
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox = generated();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let finished =
        Finished::from(sandbox.command("kernels t.json").stdout(writer).stderr(Stdio::piped()).output().unwrap());
    assert_eq!(finished.success().stderr, "");
}

#[test]
fn an_output_file_is_whole_or_untouched_and_never_an_input() {
    let sandbox = generated();
    sandbox.run("summary t.json --format json -o out.json").success();
    let written = sandbox.read("out.json");
    assert_eq!(written, sandbox.run("summary t.json --format json").stdout);

    sandbox.run("summary absent.json -o out.json").refused(&["absent.json"]);
    assert_eq!(sandbox.read("out.json"), written);
    sandbox.run("summary t.json -o ./t.json").refused(&["is an input"]);
    sandbox.run("summary . -o t.json").refused(&["is an input"]);
    sandbox.run("summary t.json -o absent/out.json").refused(&["cannot write absent/out.json"]);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 2);
}

#[test]
fn help_has_examples_and_shells_have_completions() {
    let sandbox = Sandbox::new();
    for command in ["--help", "summary --help", "kernels --help", "copies --help", "demo --help"] {
        assert!(sandbox.run(command).success().stdout.contains("Examples:"), "{command}");
    }
    assert!(sandbox.run("completions bash").success().stdout.contains("--keep-going"));
    assert_eq!(sandbox.run("summary").code, Some(2));
}
