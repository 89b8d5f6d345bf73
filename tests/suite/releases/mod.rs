//! Where features meet: a release goes out, is proven, is approved and comes back whole.

mod commands;
mod evidence;
mod files;
mod numbers;
mod pairs;
mod returns;
mod upkeep;
mod way_back;
mod whole;

use std::{fs, time::Duration};

use beanpole::{
    model::option::VARIABLES,
    sandbox::{Call, Delivery, Ending, Health, NewEnvironment, Status},
};

use crate::{
    shop::*,
    world::{World, messages, template},
};
