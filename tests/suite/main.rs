//! The production code and the real SDK, against the sandbox.

mod branches;
mod cli;
mod containment;
mod iam;
mod manual;
mod on_call;
mod path;
mod payloads;
mod privilege;
mod released;
mod releases;
mod rollouts;
mod routing;
mod scale;
mod settings;
mod shop;
mod simulation;
mod spine;
mod team;
mod upkeep;
mod versions;
mod world;
