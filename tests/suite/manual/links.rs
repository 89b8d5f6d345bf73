//! Each link leads somewhere, and each example is a valid file.

use std::fs;

use super::page::{Page, files_in, root};
use crate::world::World;

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            let has_heading =
                || Page::open(&target).headings.iter().any(|it| anchor(it) == fragment);
            if !(target.exists() && (fragment.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn each_page_that_the_code_and_the_examples_name_exists() {
    let mut named = 0;
    for file in ["src", "examples", "infra"].into_iter().flat_map(files_in) {
        let Ok(text) = fs::read_to_string(&file) else { continue };
        let paths = text.split(|it: char| !it.is_alphanumeric() && !"/.-".contains(it));
        let paths = paths.map(|path| path.trim_end_matches('.'));
        for page in paths.filter(|path| path.starts_with("docs/") && path.ends_with(".md")) {
            assert!(root().join(page).exists(), "{}: {page}", file.display());
            named += 1;
        }
    }
    assert!(named > 0);
}

#[tokio::test(start_paused = true)]
async fn each_example_passes_check_with_no_warning() {
    let world = World::new(&[]).await;
    let folder = tempfile::tempdir().unwrap();
    let blocks = Page::all().into_iter().flat_map(|page| page.blocks);
    for block in blocks.filter(|block| block.language == "yaml") {
        let path = folder.path().join(block.file());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &block.text).unwrap();
        let run = world.cli(&format!("check {} --json", path.display())).await;
        let file = &run.json()["files"][0];
        let is_clean = run.code == 0 && file["warnings"] == serde_json::json!([]);
        assert!(is_clean, "{file}\n{}", block.text);
    }
}
