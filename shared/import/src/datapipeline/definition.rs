//! A definition's objects and parameters, alike in the file form and the API's.

use std::collections::BTreeMap;

use crate::{
    json::Json,
    limits::MAX_REFERENCE_DEPTH,
    place::{Place, Result},
    secrets,
};

const DEFAULT_OBJECT: &str = "Default";

pub struct Definition<'a> {
    pub objects: Vec<Object<'a>>,
    index: BTreeMap<&'a str, usize>,
    /// The values of parameters that are not secret, by id.
    pub parameters: BTreeMap<String, Vec<String>>,
    /// The values of parameters and fields that are.
    pub secrets: Vec<String>,
}

pub struct Object<'a> {
    pub id: &'a str,
    pub place: Place,
    fields: BTreeMap<&'a str, Vec<Field<'a>>>,
}

/// One of a field's values.
pub struct Field<'a> {
    pub value: Value<'a>,
    pub place: Place,
}

pub enum Value<'a> {
    Text(String),
    Reference(&'a str),
}

impl Field<'_> {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }
}

pub fn objects_of(json: &Json) -> Option<&[Json]> {
    let objects = json.either("objects", "pipelineObjects");
    [objects, json].into_iter().find(|list| list.is_list()).map(Json::items)
}

/// A leading `*` is how Data Pipeline marks what it encrypts.
pub fn is_secret(name: &str) -> bool {
    name.starts_with('*') || secrets::is_secret_name(name)
}

impl<'a> Definition<'a> {
    pub fn read(json: &'a Json, file: &Place, given: &BTreeMap<String, String>) -> Result<Self> {
        let listed = objects_of(json)
            .ok_or_else(|| file.error("is not a Data Pipeline definition: it has no `objects`"))?;
        let objects: Vec<_> =
            listed.iter().map(|json| Object::read(json, file)).collect::<Result<_>>()?;
        let mut index = BTreeMap::new();
        for (at, object) in objects.iter().enumerate() {
            if index.insert(object.id, at).is_some() {
                return Err(object.place.error(format!("the id `{}` is given twice", object.id)));
            }
        }
        let (hidden, parameters): (BTreeMap<_, _>, _) =
            parameters(json, given).into_iter().partition(|(id, _)| is_secret(id));
        let fields =
            objects.iter().flat_map(|object| &object.fields).filter(|(key, _)| is_secret(key));
        let literals =
            fields.flat_map(|(_, values)| values).filter_map(Field::text).map(String::from);
        let secrets = hidden
            .into_values()
            .flatten()
            .chain(literals)
            .filter(|text| secrets::is_searchable(text))
            .collect();
        let definition = Self { objects, index, parameters, secrets };
        definition.objects.iter().try_for_each(|object| definition.check_parents(object))?;
        Ok(definition)
    }

    pub fn object(&self, id: &str) -> Option<&Object<'a>> {
        self.index.get(id).map(|at| &self.objects[*at])
    }

    fn parent(&self, object: &Object) -> Option<&Object<'a>> {
        match object.fields.get("parent")?.first()?.value {
            Value::Reference(id) => self.object(id),
            Value::Text(_) => None,
        }
    }

    fn check_parents(&self, object: &Object) -> Result<()> {
        if object.fields.contains_key("parent") && self.parent(object).is_none() {
            return Err(object
                .place
                .error(format!("the parent of `{}` is not defined", object.id)));
        }
        if std::iter::successors(self.parent(object), |parent| self.parent(parent))
            .nth(MAX_REFERENCE_DEPTH)
            .is_some()
        {
            return Err(object.place.error(format!(
                "the parents of `{}` form a cycle, or exceed the limit of {MAX_REFERENCE_DEPTH}",
                object.id
            )));
        }
        Ok(())
    }

    /// The object's own values, or else those of its nearest parent, or else of `Default`.
    pub fn field<'s>(&'s self, object: &'s Object, key: &str) -> &'s [Field<'s>] {
        let lineage = std::iter::successors(Some(object), |object| self.parent(object));
        let found =
            lineage.chain(self.object(DEFAULT_OBJECT)).find_map(|object| object.fields.get(key));
        found.map_or(&[], Vec::as_slice)
    }

    pub fn references(&self, object: &Object, key: &str) -> Result<Vec<(&Object<'a>, Place)>> {
        let resolve = |field: &Field| {
            let Value::Reference(id) = field.value else {
                return Err(field
                    .place
                    .error(format!("`{key}` must be a reference, such as {{\"ref\": \"Id\"}}")));
            };
            let missing =
                || field.place.error(format!("`{key}` names `{id}`, which is not defined"));
            Ok((self.object(id).ok_or_else(missing)?, field.place.clone()))
        };
        self.field(object, key).iter().map(resolve).collect()
    }

    pub fn kind<'s>(&'s self, object: &'s Object) -> &'s str {
        self.field(object, "type").first().and_then(Field::text).unwrap_or_default()
    }

    pub fn is_activity(&self, object: &Object) -> bool {
        object.id != DEFAULT_OBJECT && self.kind(object).ends_with("Activity")
    }
}

impl<'a> Object<'a> {
    fn read(json: &'a Json, file: &Place) -> Result<Self> {
        let place = file.on_line(json.line);
        let id = json.text_at("id").ok_or_else(|| place.error("an object has no `id`"))?;
        let mut fields = BTreeMap::<_, Vec<_>>::new();
        let mut add = |key, text: &Json, reference: &'a Json, line| {
            let value = reference.text().map(Value::Reference).or(text.scalar().map(Value::Text));
            fields
                .entry(key)
                .or_default()
                .extend(value.map(|value| Field { value, place: file.on_line(line) }));
        };
        for (key, values) in json.entries() {
            for item in values.items() {
                match item.text_at("key").filter(|_| key == "fields") {
                    Some(key) => add(key, item.get("stringValue"), item.get("refValue"), item.line),
                    None => add(key, item, item.get("ref"), item.line),
                }
            }
        }
        Ok(Self { id, place, fields })
    }
}

/// Defaults, then the file's values, then the user's.
fn parameters(json: &Json, given: &BTreeMap<String, String>) -> BTreeMap<String, Vec<String>> {
    let scalars = |json: &Json| json.items().iter().filter_map(Json::scalar).collect::<Vec<_>>();
    let mut values = BTreeMap::new();
    for parameter in json.either("parameters", "parameterObjects").items() {
        let mut default = scalars(parameter.get("default"));
        for attribute in parameter.get("attributes").items() {
            if attribute.text_at("key") == Some("default") {
                default.extend(attribute.get("stringValue").scalar());
            }
        }
        if let Some(id) = parameter.text_at("id").filter(|_| !default.is_empty()) {
            values.insert(id.to_owned(), default);
        }
    }
    let mut stated = BTreeMap::<_, Vec<_>>::new();
    for item in json.get("parameterValues").items() {
        if let Some(id) = item.text_at("id") {
            stated.entry(id.to_owned()).or_default().extend(item.get("stringValue").scalar());
        }
    }
    values.extend(stated);
    values.extend(json.get("values").entries().map(|(id, value)| (id.to_owned(), scalars(value))));
    values.extend(given.iter().map(|(id, value)| (id.clone(), vec![value.clone()])));
    values
}
