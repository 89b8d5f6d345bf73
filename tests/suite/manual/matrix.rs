//! Each cell of the matrix in docs/guides/gates.md, tried on `shop-prod`.

use std::time::Duration;

use beanpole::{model::option::VARIABLES, sandbox::Outcome};
use serde_json::json;

use super::page::Page;
use crate::shop::{PROD, SECRET, SICKENS, STAGING, Shape, Shop};

/// An entry whose long watch keeps the only turn, once its template is edited.
const SLOW: (&str, &str) = ("shop-slow", "template: slow, health: {watch: 1d}");
const UPKEEP: &str = "template: web, restart_on_rotation: true";

/// One cell: a gate, which is a column's head, and a change, which is a row's.
struct Trial<'a> {
    shop: Shop,
    gate: &'a str,
    change: &'a str,
    staging: String,
    prod: String,
}

impl<'a> Trial<'a> {
    /// Both entries run `v1`, and ran `v0` well before it.
    async fn new(gate: &'a str, change: &'a str) -> Self {
        let promotes = change == "A promotion" || gate == "approval: manual";
        let source = if promotes { "promote: shop-staging, soak: 0s" } else { "follow: '*'" };
        let staging = format!("{UPKEEP}, follow: '*'");
        let prod = format!("{UPKEEP}, {source}, drift: repair, create: true");
        let shop =
            Shop::new(Shape::Lone, &[(STAGING, &staging), (PROD, &prod), (SLOW.0, "")]).await;
        shop.upload("v1");
        shop.until(|| shop.label(PROD) == "v1").await;
        shop.minutes(4).await;
        Self { shop, gate, change, staging, prod }
    }

    fn add_keys(&mut self, keys: &str) {
        self.prod += &format!(", {keys}");
        let slow = if self.gate == "Turn" { SLOW } else { (SLOW.0, "") };
        self.shop.entries(&[(STAGING, &self.staging), (PROD, &self.prod), slow]);
    }

    async fn shut_gate(&mut self) {
        match self.gate {
            "approval: manual" | "approval: always" => self.add_keys(self.gate),
            "Window" => self.add_keys("windows: [{allow: '0 0 1 6 *', for: 1h}]"),
            "Freeze" => drop(self.shop.order("freeze shop-prod").await),
            "Suspension" => drop(self.shop.order("suspend shop-prod").await),
            "Hold" => {
                let runs = self.shop.label(PROD);
                self.shop.order(&format!("deploy shop-prod {runs} --no-wait")).await;
            }
            "Earlier entry" => {
                self.shop.order("freeze shop-staging").await;
                self.add_keys("after: shop-staging");
            }
            "Turn" => {
                self.shop.template("slow", &[("PACE", "slow")]);
                self.add_keys("takeover: false");
            }
            gate => panic!("nothing shuts the gate `{gate}`"),
        }
        self.shop.minutes(1).await;
    }

    /// Makes the change. Returns whether a command was refused.
    async fn make_change(&mut self) -> bool {
        let shop = &self.shop;
        let command = match self.change {
            "deploy" => "deploy shop-prod v0 --no-wait",
            "rollback" => "rollback shop-prod --no-wait",
            "reject" => "reject shop v1",
            "restart" => "restart shop-prod --no-wait",
            "reload" => "reload shop-prod --yes",
            "A launch" => {
                shop.eb().call("TerminateEnvironment", json!({ "EnvironmentName": PROD })).unwrap();
                shop.minutes(6).await;
                "retry shop-prod"
            }
            _ => {
                self.cause_change();
                return false;
            }
        };
        shop.cli(command).await.code != 0
    }

    fn cause_change(&mut self) {
        match self.change {
            "An upload" | "A promotion" => self.shop.upload("v2"),
            "A template's edit" => self.shop.set_mode("b"),
            "An edit of settings" => {
                self.add_keys(&format!("settings: {{{VARIABLES}: {{OWN: a}}}}"))
            }
            "A platform update" => {
                self.staging += ", platform: 4.7.1";
                self.add_keys("platform: 4.7.1");
            }
            "A restart for a secret" => self.shop.rotate(SECRET),
            "A repair of drift" => self.drift(),
            "An automatic rollback" => {}
            change => panic!("nothing makes the change `{change}`"),
        }
    }

    fn drift(&self) {
        self.shop.eb().configure(PROD, VARIABLES, "MODE", "theirs").unwrap();
    }

    /// What must be so before the gate shuts, for there to be something to do.
    async fn prepare(&mut self) {
        match self.change {
            "An automatic rollback" => {
                self.shop.eb().on_next(PROD, SICKENS);
                self.shop.upload("v2");
                self.shop.until(|| self.shop.label(PROD) == "v2").await;
                self.shop.minutes(2).await;
            }
            "A platform update" => {
                self.shop.eb().release_platform("4.7.1");
                // Beanstalk is asked for its platforms once a day.
                self.shop.skip(Duration::from_hours(24));
                self.shop.minutes(16).await;
            }
            "reload" => {
                self.prod = self.prod.replace("drift: repair", "drift: report");
                self.add_keys("description: Drifts");
                self.shop.minutes(5).await;
                self.drift();
                self.shop.minutes(3).await;
            }
            _ => {}
        }
    }

    async fn outcome(mut self) -> &'static str {
        self.prepare().await;
        self.shut_gate().await;
        self.shop.clear_calls();
        if self.make_change().await {
            return "refused";
        }
        for _ in 0..12 {
            self.shop.minutes(1).await;
            let mut taken = self.shop.writes().into_iter().filter(|it| it.outcome == Outcome::Ok);
            if taken.any(|call| call.param("EnvironmentName") == Some(PROD)) {
                return "goes";
            }
        }
        "waits"
    }
}

/// Tries every other row, so that two tests share the work.
async fn try_rows(first: usize) {
    let matrix = Page::open("docs/guides/gates.md").tables.remove(0);
    let mut wrong = Vec::new();
    for row in matrix[1..].iter().skip(first).step_by(2) {
        for (gate, cell) in matrix[0].iter().zip(row).skip(1).filter(|(_, cell)| !cell.is_empty()) {
            let outcome = Trial::new(gate, &row[0]).await.outcome().await;
            if outcome != cell {
                wrong.push(format!("{} at {gate}: {outcome}", row[0]));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test(start_paused = true)]
async fn the_odd_rows_are_true() {
    try_rows(0).await;
}

#[tokio::test(start_paused = true)]
async fn the_even_rows_are_true() {
    try_rows(1).await;
}
