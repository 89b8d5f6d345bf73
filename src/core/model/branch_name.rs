//! Choosing among the names of platform branches, which have the form `RUNTIME running on SYSTEM`.

/// How alike two names must be for one to pass for a slip. The runtime alone reaches it.
const LIKENESS: f64 = 0.3;

/// The branch that a name which Beanstalk does not have was probably meant for.
pub fn meant_branch<'a>(typed: &str, branches: &'a [String]) -> Option<&'a String> {
    let typed = typed.to_lowercase();
    // Pairs of letters are compared, so the parts may come in any order, as in a solution stack's name.
    let scored = branches.iter().map(|it| (strsim::sorensen_dice(&typed, &it.to_lowercase()), it));
    let (likeness, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness >= LIKENESS).then_some(nearest)
}

/// The newest branch of the same runtime. Beanstalk itself names no successor.
pub fn successor_branch<'a>(of: &str, branches: &'a [String]) -> Option<&'a String> {
    let family = |name: &str| name.split(' ').next().map(str::to_owned);
    let words = |text: &str| String::from_iter(text.chars().filter(|c| c.is_alphabetic()));
    let numbers = |text: &str| -> Vec<u32> {
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
    };
    let merit = |name: &&String| {
        let (runtime, system) = name.split_once(" running on ").unwrap_or((name, ""));
        (words(name) == words(of), numbers(system), numbers(runtime))
    };
    branches.iter().filter(|name| *name != of && family(name) == family(of)).max_by_key(merit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_2023(runtime: &str) -> String {
        format!("{runtime} running on 64bit Amazon Linux 2023")
    }

    fn branches() -> Vec<String> {
        let runtimes = [
            "Python 3.9",
            "Python 3.13",
            "Python 3.12",
            "Node.js 24",
            "Node.js 22",
            "Corretto 21",
            "Corretto 8",
            "Docker",
            ".NET 10",
        ];
        runtimes.map(on_2023).into()
    }

    #[test]
    fn a_slip_is_answered_with_the_branch_that_was_meant() {
        let cases = [
            ("Pyhton 3.13 running on 64bit Amazon Linux 2023", "Python 3.13"),
            ("python 3.12 running on 64bit amazon linux 2023", "Python 3.12"),
            ("Python 3.13 running on Amazon Linux 2023", "Python 3.13"),
            ("64bit Amazon Linux 2023 v4.7.0 running Python 3.12", "Python 3.12"),
            ("Python 3.12", "Python 3.12"),
            ("Nodejs 24 running on 64bit Amazon Linux 2023", "Node.js 24"),
            ("Node.js 22", "Node.js 22"),
        ];
        for (typed, meant) in cases {
            assert_eq!(meant_branch(typed, &branches()), Some(&on_2023(meant)), "{typed}");
        }
        assert_eq!(meant_branch("main", &branches()), None);
    }

    #[test]
    fn a_successor_is_the_newest_of_the_same_runtime() {
        let cases = [
            ("Python 3.8 running on 64bit Amazon Linux 2", Some("Python 3.13")),
            ("Node.js 20 running on 64bit Amazon Linux 2023", Some("Node.js 24")),
            ("Corretto 11 running on 64bit Amazon Linux 2", Some("Corretto 21")),
            ("Docker running on 64bit Amazon Linux 2", Some("Docker")),
            (".NET Core running on 64bit Amazon Linux 2", Some(".NET 10")),
            ("Ruby 3.2 running on 64bit Amazon Linux 2023", None),
        ];
        for (old, new) in cases {
            assert_eq!(successor_branch(old, &branches()), new.map(on_2023).as_ref(), "{old}");
        }
    }
}
