//! Decorators (`@dag`, `@task`, `@task_group`, `@asset`) and mapped operators.

use std::rc::Rc;

use super::{
    RECORD_STEPS, Reader,
    value::{Arguments, OperatorClass, Value},
};

/// Something that makes a DAG, group or task when it is called or expanded.
#[derive(Clone)]
pub struct Recipe {
    makes: Makes,
    /// Absent in a decorator that has not been applied yet.
    function: Option<usize>,
    settings: Arguments,
    /// What `partial` has fixed of the function's arguments.
    fixed: Option<Arguments>,
}

#[derive(Clone)]
enum Makes {
    Dag,
    Group,
    Task(Rc<OperatorClass>),
    Asset,
    /// `Operator.partial(…)`
    MappedOperator(Rc<OperatorClass>),
}

impl Reader {
    /// `task(…)`, `task(function)`, `task.branch(…)` and their kin.
    pub fn call_decorator(&mut self, path: &str, arguments: &Arguments) -> Option<Value> {
        let task = |name: String| {
            Makes::Task(OperatorClass { is_sensor: name == "@task.sensor", name }.into())
        };
        let mut settings = arguments.clone();
        let mut names = path.rsplit('.');
        let makes = match (names.next()?, names.next()) {
            ("dag", _) => Makes::Dag,
            ("task_group", _) => Makes::Group,
            ("asset", _) => Makes::Asset,
            ("task" | "setup", _) | ("python", Some("task")) => task("@task".into()),
            ("teardown", _) => {
                settings.set("is_teardown", true.into());
                task("@task".into())
            }
            (flavour, Some("task")) => task(format!("@task.{flavour}")),
            _ => return None,
        };
        let decorated = settings
            .positional
            .pop_if(|first| matches!(first, Value::Function(_) | Value::Recipe(_)));
        let recipe = Recipe { makes, function: None, settings, fixed: None };
        match decorated {
            Some(decorated) => self.apply(recipe, &decorated),
            None => Some(self.store_recipe(recipe)),
        }
    }

    pub fn partial_operator(&mut self, class: Rc<OperatorClass>, settings: Arguments) -> Value {
        self.store_recipe(Recipe {
            makes: Makes::MappedOperator(class),
            function: None,
            settings,
            fixed: None,
        })
    }

    fn store_recipe(&mut self, recipe: Recipe) -> Value {
        self.spend(RECORD_STEPS + recipe.settings.values().count());
        self.recipes.push(recipe);
        Value::Recipe(self.recipes.len() - 1)
    }

    fn apply(&mut self, decorator: Recipe, decorated: &Value) -> Option<Value> {
        let recipe = match decorated {
            Value::Function(function) => Recipe { function: Some(*function), ..decorator },
            // `@teardown` or `@task.run_if` over `@task`.
            Value::Recipe(inner) => {
                let inner = self.recipes[*inner].clone();
                Recipe { settings: inner.settings.updated(&decorator.settings), ..inner }
            }
            _ => return None,
        };
        if let (Makes::Asset, Some(function)) = (&recipe.makes, recipe.function) {
            return Some(self.asset(function, recipe.settings));
        }
        Some(self.store_recipe(recipe))
    }

    pub fn call_recipe(&mut self, recipe: usize, arguments: Arguments) -> Option<Value> {
        let recipe = self.recipes[recipe].clone();
        match recipe.function {
            Some(_) => self.make(recipe, arguments, false),
            None => self.apply(recipe, arguments.positional.first()?),
        }
    }

    pub fn recipe_method(
        &mut self,
        recipe: usize,
        name: &str,
        arguments: Arguments,
    ) -> Option<Value> {
        let recipe = self.recipes[recipe].clone();
        match name {
            "override" => {
                Some(self.store_recipe(Recipe {
                    settings: recipe.settings.updated(&arguments),
                    ..recipe
                }))
            }
            "partial" => Some(self.store_recipe(Recipe { fixed: Some(arguments), ..recipe })),
            "expand" | "expand_kwargs" => self.make(recipe, arguments, true),
            _ => None,
        }
    }

    fn make(&mut self, recipe: Recipe, mut arguments: Arguments, is_mapped: bool) -> Option<Value> {
        arguments.named.extend(recipe.fixed.into_iter().flat_map(|fixed| fixed.named));
        let mut settings = Arguments { place: arguments.place.clone(), ..recipe.settings.clone() };
        if is_mapped {
            settings.set("is_mapped", true.into());
        }
        match (recipe.makes, recipe.function) {
            (Makes::MappedOperator(class), _) => {
                settings.positional = arguments.values().cloned().collect();
                Some(self.new_task(&class, settings))
            }
            (Makes::Task(class), Some(function)) => {
                Some(self.decorated_task(&class, function, settings, &arguments))
            }
            (Makes::Group, Some(function)) => self.decorated_group(function, settings, arguments),
            (Makes::Dag, Some(function)) => {
                self.decorated_dag(function, recipe.settings, &arguments)
            }
            _ => None,
        }
    }

    /// The id that the settings give, or else the function's name.
    fn id(&self, settings: &Arguments, key: &str, function: usize) -> Value {
        settings.get(0, key).cloned().unwrap_or(Value::Text(self.functions[function].name.clone()))
    }

    fn decorated_task(
        &mut self,
        class: &OperatorClass,
        function: usize,
        mut settings: Arguments,
        arguments: &Arguments,
    ) -> Value {
        settings.positional.clear();
        let id = self.id(&settings, "task_id", function);
        let id = self.unused_id(id, &settings);
        settings.set("task_id", id);
        settings.positional = arguments.values().cloned().collect();
        settings.is_open |= arguments.is_open;
        let is_plain_bash = class.name == "@task.bash" && self.functions[function].only_returns();
        let command = is_plain_bash.then(|| self.call_function(function, arguments)).flatten();
        let task = match command {
            Some(command @ Value::Text(_)) => {
                settings.set("bash_command", command);
                self.new_task(
                    &OperatorClass { name: "BashOperator".into(), is_sensor: false },
                    settings,
                )
            }
            _ => self.new_task(class, settings),
        };
        self.graph_attribute(&task, "output")
    }

    fn decorated_group(
        &mut self,
        function: usize,
        mut settings: Arguments,
        mut arguments: Arguments,
    ) -> Option<Value> {
        let id = self.id(&settings, "group_id", function);
        settings.positional = vec![self.unused_id(id, &settings)];
        let group = self.new_group(&settings);
        if settings.named("is_mapped").is_some() {
            // Each copy of the group gets one item, which only a run can tell.
            let values = arguments.named.iter_mut().map(|(_, value, _)| value);
            values
                .filter(|value| matches!(value, Value::List(_) | Value::Dict(_)))
                .for_each(|value| *value = Value::Unknown);
        }
        let result = self.call_inside(&group, function, &arguments)?;
        Some(if result == Value::None { group } else { result })
    }

    fn decorated_dag(
        &mut self,
        function: usize,
        mut settings: Arguments,
        arguments: &Arguments,
    ) -> Option<Value> {
        settings.positional = vec![self.id(&settings, "dag_id", function)];
        let dag = self.new_dag(settings);
        self.call_inside(&dag, function, arguments)?;
        Some(dag)
    }

    fn call_inside(
        &mut self,
        container: &Value,
        function: usize,
        arguments: &Arguments,
    ) -> Option<Value> {
        if *container == Value::Unknown {
            return Some(Value::Unknown);
        }
        let outer = self.graph.context;
        self.enter(container, &arguments.place);
        let result = self.call_function(function, arguments);
        self.graph.context = outer;
        result
    }

    /// An asset is a DAG of one task, both named after the function.
    fn asset(&mut self, function: usize, mut settings: Arguments) -> Value {
        let name = Value::Text(self.functions[function].name.clone());
        let mut task = Arguments::new(Vec::new(), settings.place.clone());
        settings.positional =
            vec![settings.named("dag_id").or(settings.named("name")).unwrap_or(&name).clone()];
        let asset = Value::Object("Asset".into(), self.new_dict());
        task.set("dag", self.new_dag(settings));
        task.set("task_id", name);
        self.new_task(&OperatorClass { name: "@asset".into(), is_sensor: false }, task);
        asset
    }
}
