use beanpole::{controller, lambda};

fn main() -> Result<(), lambda_runtime::Error> {
    lambda::serve(controller::handle_register)
}
