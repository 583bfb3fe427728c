mod bindings;
mod settings;
