//! Each language's package manager installs a dependency from the user's mirror.

use agentd_tests::{World, serve_files};
use serde_json::json;

use super::{Steps, compare, world};
use crate::package_managers::cargo_project;

fn node_project() -> World {
    let world = world();
    let url = serve_files(world.directory("mirror"));
    let mut package = json!({"name": "dep", "version": "1.0.0", "bin": {"dep": "index.js"}});
    world.write("../package/package.json", package.to_string());
    world.write("../package/index.js", "#!/usr/bin/env node\nconsole.log('installed');\n");
    let sum = world.shell("cd ..; tar czf mirror/dep.tgz package; sha1sum <mirror/dep.tgz");
    package["dist"] = json!({"tarball": format!("{url}/dep.tgz"), "shasum": sum[..40]});
    let versions =
        json!({"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}});
    world.write("../mirror/dep", versions.to_string());
    world.write(
        world.home.join(".npmrc"),
        format!("registry={url}\naudit=false\nupdate-notifier=false\n"),
    );
    world.write("package.json", json!({"dependencies": {"dep": "1"}}).to_string());
    world
}

#[test]
fn npm() {
    let check = "npm ci >&2; npx --no dep";
    compare(&node_project(), Steps { install: "npm install", check, expected: "installed\n" });
}

#[test]
fn pnpm() {
    // pnpm refuses to add to modules whose store has moved.
    let check = "pnpm add dep@1.0.0 >&2; pnpm exec dep";
    compare(&node_project(), Steps { install: "pnpm install", check, expected: "installed\n" });
}

/// Returns the URL of an index with the package `dep`, which has a program of that name.
fn python_index(world: &World) -> String {
    let wheel = "dep-1.0-py3-none-any.whl";
    let url = serve_files(world.directory("mirror"));
    world.write("../wheel/dep.py", "def main(): print('installed')\n");
    for (name, contents) in [
        ("METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n"),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("entry_points.txt", "[console_scripts]\ndep = dep:main\n"),
        ("RECORD", "dep.py,,\n"),
    ] {
        world.write(format!("../wheel/dep-1.0.dist-info/{name}"), contents);
    }
    world.shell(&format!("cd ../wheel; python3 -m zipfile -c ../mirror/{wheel} *"));
    world.write("../mirror/simple/dep/index.html", format!(r#"<a href="/{wheel}">{wheel}</a>"#));
    format!("{url}/simple/")
}

#[test]
fn pip() {
    let world = world();
    let settings = format!(
        "[global]\nindex-url = {}\ndisable-pip-version-check = true\n",
        python_index(&world)
    );
    world.write(world.home.join(".config/pip/pip.conf"), settings);
    let steps = Steps {
        install: "python3 -m venv .venv; .venv/bin/pip install dep
                  python3 -m venv --without-pip ~/venv; .venv/bin/pip --python ~/venv install dep",
        check: r#"~/venv/bin/dep; . .venv/bin/activate; dep; test "$(command -v python)" = "$PWD/.venv/bin/python""#,
        expected: "installed\ninstalled\n",
    };
    compare(&world, steps);
}

#[test]
fn uv() {
    let world = world();
    let settings = format!(
        "python-downloads = 'never'\n[[index]]\nurl = '{}'\ndefault = true\n",
        python_index(&world)
    );
    world.write(world.home.join(".config/uv/uv.toml"), settings);
    world.write(
        "pyproject.toml",
        "[project]\nname = 'app'\nversion = '1'\ndependencies = ['dep']\n",
    );
    let steps = Steps {
        install: "uv sync; uv tool install dep",
        check: "uv run dep; ~/.local/bin/dep",
        expected: "installed\ninstalled\n",
    };
    compare(&world, steps);
}

#[test]
fn cargo() {
    let world = world();
    cargo_project(&world);
    let steps = Steps {
        install: "cargo build; cargo install --debug --path .",
        check: "cargo run -v --offline 2>&1 | grep -c 'Fresh dep'; ~/.cargo/bin/app",
        expected: "1\nbuilt\n",
    };
    compare(&world, steps);
}

#[test]
fn go() {
    let world = world();
    let url = serve_files(world.directory("mirror"));
    let module = "module example.com/dep\n";
    world.write("../module/example.com/dep@v1.0.0/go.mod", module);
    world.write("../module/example.com/dep@v1.0.0/dep.go", "package dep\nconst Word = \"built\"\n");
    world.write("../mirror/example.com/dep/@v/v1.0.0.mod", module);
    world.write("../mirror/example.com/dep/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#);
    world.shell(&format!(
        r#"go env -w GOPROXY={url} GOSUMDB=off GOTOOLCHAIN=local GOFLAGS=-modcacherw; cd ../module
        python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [z.write(f) for f in sys.argv[2:]]' \
            ../mirror/example.com/dep/@v/v1.0.0.zip example.com/*/*"#
    ));
    world.write("go.mod", "module app\ngo 1.21\nrequire example.com/dep v1.0.0\n");
    world.write(
        "main.go",
        "package main\nimport \"example.com/dep\"\nfunc main() { println(dep.Word) }\n",
    );
    let steps = Steps {
        install: "go mod tidy; go install",
        check: "go run . 2>&1; ~/go/bin/app 2>&1",
        expected: "built\nbuilt\n",
    };
    compare(&world, steps);
}

#[test]
fn maven() {
    let world = world();
    let url = serve_files("/usr/share/maven-repo".into());
    let mirror = format!("<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror>");
    world.write(
        world.home.join(".m2/settings.xml"),
        format!("<settings><mirrors>{mirror}</mirrors></settings>"),
    );
    // Unconfined, Maven would take the home of the user who runs the tests.
    world.write(world.home.join(".mavenrc"), r#"MAVEN_OPTS="-Duser.home=$HOME""#);
    // Otherwise Maven adds a version of this library that Debian lacks.
    let utils = "<dependencies><dependency><groupId>org.codehaus.plexus</groupId>\
                 <artifactId>plexus-utils</artifactId><version>2.x</version></dependency></dependencies>";
    let plugin = |name: &str| {
        let version = world.shell(&format!(
            "ls /usr/share/maven-repo/org/apache/maven/plugins/{name} | sort -V | tail -1"
        ));
        format!(
            "<plugin><artifactId>{name}</artifactId><version>{}</version>{utils}</plugin>",
            version.trim()
        )
    };
    let plugins = plugin("maven-resources-plugin") + &plugin("maven-compiler-plugin");
    let project = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>app</artifactId><version>1</version>
         <properties><maven.compiler.release>11</maven.compiler.release></properties>
         <build><plugins>{plugins}</plugins></build></project>"
    );
    world.write("pom.xml", project);
    let source =
        r#"class App { public static void main(String[] a) { System.out.println("built"); } }"#;
    world.write("src/main/java/App.java", source);
    let steps = Steps {
        install: "mvn -B compile",
        check: "mvn -B --offline compile >&2; java -cp target/classes App",
        expected: "built\n",
    };
    compare(&world, steps);
}

#[test]
fn mise() {
    let world = world();
    for version in ["1.0.0", "2.0.0"] {
        let program = format!(".local/share/mise/installs/ruby/{version}/bin/ruby");
        world.write(world.home.join(program), format!("#!/bin/sh\necho {version}\n"));
    }
    let settings = "[tools]\nruby = '1.0.0'\n[settings]\noffline = true\n";
    world.write(world.home.join(".config/mise/config.toml"), settings);
    world.write("newer/mise.toml", "[tools]\nruby = '2.0.0'\n[env]\nWORD = 'set'\n");
    world.shell("chmod +x ~/.local/share/mise/installs/ruby/*/bin/ruby; mise reshim");
    let steps = Steps {
        install: "mise trust newer/mise.toml",
        check: "ruby; cd newer; ruby; mise exec -- printenv WORD",
        expected: "1.0.0\n2.0.0\nset\n",
    };
    compare(&world, steps);
}
