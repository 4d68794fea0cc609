//! WIT types as JSON Schemas, and WIT values as JSON. A variant or result is an object with one
//! member, named for its case.

use serde_json::{Map, Value, json};
use wasmtime::component::{Type, Val};

/// None for a type that is a handle rather than data.
pub fn schema(ty: &Type) -> Option<Value> {
    let integer =
        |least: i64, most: i64| json!({"type": "integer", "minimum": least, "maximum": most});
    Some(match ty {
        Type::Bool => json!({"type": "boolean"}),
        Type::U8 => integer(0, u8::MAX.into()),
        Type::U16 => integer(0, u16::MAX.into()),
        Type::U32 => integer(0, u32::MAX.into()),
        Type::U64 => json!({"type": "integer", "minimum": 0}),
        Type::S8 => integer(i8::MIN.into(), i8::MAX.into()),
        Type::S16 => integer(i16::MIN.into(), i16::MAX.into()),
        Type::S32 => integer(i32::MIN.into(), i32::MAX.into()),
        Type::S64 => json!({"type": "integer"}),
        Type::Float32 | Type::Float64 => json!({"type": "number"}),
        Type::Char => json!({"type": "string", "minLength": 1, "maxLength": 1}),
        Type::String => json!({"type": "string"}),
        Type::List(list) => json!({"type": "array", "items": schema(&list.ty())?}),
        Type::Record(record) => object_schema(record.fields().map(|field| (field.name, field.ty)))?,
        Type::Tuple(tuple) => {
            let mut items = tuple.types().map(|ty| schema(&ty)).collect::<Option<Vec<_>>>()?;
            let length = items.len();
            items.dedup();
            let items = if items.len() == 1 { items.remove(0) } else { json!({"anyOf": items}) };
            json!({"type": "array", "items": items, "minItems": length, "maxItems": length})
        }
        Type::Enum(cases) => json!({"type": "string", "enum": cases.names().collect::<Vec<_>>()}),
        Type::Flags(flags) => {
            json!({"type": "array", "items": {"type": "string", "enum": flags.names().collect::<Vec<_>>()}})
        }
        Type::Option(option) => json!({"anyOf": [schema(&option.ty())?, {"type": "null"}]}),
        Type::Variant(_) | Type::Result(_) => {
            let empty = || Some(json!({"type": "object", "properties": {}}));
            let case = |(name, ty): (String, Option<Type>)| {
                Some((name, ty.as_ref().map_or_else(empty, schema)?))
            };
            let properties = cases(ty).into_iter().map(case).collect::<Option<Map<_, _>>>()?;
            let description = "Give exactly one member";
            json!({"type": "object", "description": description, "properties": properties, "minProperties": 1, "maxProperties": 1})
        }
        _ => return None,
    })
}

pub fn object_schema<'a>(members: impl Iterator<Item = (&'a str, Type)>) -> Option<Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, ty) in members {
        let ty = if let Type::Option(option) = ty {
            option.ty()
        } else {
            required.push(name);
            ty
        };
        properties.insert(name.to_owned(), schema(&ty)?);
    }
    Some(json!({"type": "object", "properties": properties, "required": required}))
}

fn cases(ty: &Type) -> Vec<(String, Option<Type>)> {
    match ty {
        Type::Variant(variant) => {
            variant.cases().map(|case| (case.name.to_owned(), case.ty)).collect()
        }
        Type::Result(result) => {
            vec![("ok".to_owned(), result.ok()), ("err".to_owned(), result.err())]
        }
        _ => Vec::new(),
    }
}

pub fn members<'a>(
    types: impl Iterator<Item = (&'a str, Type)>,
    object: &Value,
) -> Result<Vec<(String, Val)>, String> {
    let member = |(name, ty): (&str, Type)| {
        let value = from_json(&ty, &object[name])
            .ok_or_else(|| format!("{name}: the value does not fit its type"))?;
        Ok((name.to_owned(), value))
    };
    types.map(member).collect()
}

fn from_json(ty: &Type, json: &Value) -> Option<Val> {
    fn read<T: serde::de::DeserializeOwned>(json: &Value) -> Option<T> {
        T::deserialize(json).ok()
    }
    Some(match ty {
        Type::Bool => Val::Bool(read(json)?),
        Type::U8 => Val::U8(read(json)?),
        Type::U16 => Val::U16(read(json)?),
        Type::U32 => Val::U32(read(json)?),
        Type::U64 => Val::U64(read(json)?),
        Type::S8 => Val::S8(read(json)?),
        Type::S16 => Val::S16(read(json)?),
        Type::S32 => Val::S32(read(json)?),
        Type::S64 => Val::S64(read(json)?),
        Type::Float32 => Val::Float32(read(json)?),
        Type::Float64 => Val::Float64(read(json)?),
        Type::Char => Val::Char(read(json)?),
        Type::String => Val::String(read(json)?),
        Type::Enum(_) => Val::Enum(read(json)?),
        Type::Flags(_) => Val::Flags(read(json)?),
        Type::List(list) => Val::List(
            json.as_array()?
                .iter()
                .map(|item| from_json(&list.ty(), item))
                .collect::<Option<_>>()?,
        ),
        Type::Tuple(tuple) => {
            let items =
                tuple.types().enumerate().map(|(index, ty)| from_json(&ty, json.get(index)?));
            Val::Tuple(items.collect::<Option<_>>()?)
        }
        Type::Record(record) => {
            Val::Record(members(record.fields().map(|field| (field.name, field.ty)), json).ok()?)
        }
        Type::Option(_) if json.is_null() => Val::Option(None),
        Type::Option(option) => Val::Option(Some(Box::new(from_json(&option.ty(), json)?))),
        Type::Variant(_) | Type::Result(_) => {
            let (name, case) = cases(ty).into_iter().find(|(name, _)| json.get(name).is_some())?;
            let payload = match case {
                Some(case) => Some(Box::new(from_json(&case, &json[&name])?)),
                None => None,
            };
            match ty {
                Type::Variant(_) => Val::Variant(name, payload),
                _ => Val::Result(if name == "ok" { Ok(payload) } else { Err(payload) }),
            }
        }
        _ => return None,
    })
}

pub fn to_json(value: Val) -> Value {
    let case = |name: &str, payload: Option<Box<Val>>| json!({name: payload.map_or(json!({}), |payload| to_json(*payload))});
    match value {
        Val::Bool(value) => value.into(),
        Val::U8(value) => value.into(),
        Val::U16(value) => value.into(),
        Val::U32(value) => value.into(),
        Val::U64(value) => value.into(),
        Val::S8(value) => value.into(),
        Val::S16(value) => value.into(),
        Val::S32(value) => value.into(),
        Val::S64(value) => value.into(),
        Val::Float32(value) => to_json(Val::Float64(value.to_string().parse().unwrap_or(f64::NAN))),
        // JSON has no infinity and no NaN.
        Val::Float64(value) if !value.is_finite() => value.to_string().into(),
        Val::Float64(value) => value.into(),
        Val::Char(value) => value.to_string().into(),
        Val::String(text) | Val::Enum(text) => text.into(),
        Val::Flags(names) => names.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(to_json).collect(),
        Val::Record(fields) => {
            fields.into_iter().map(|(name, value)| (name, to_json(value))).collect()
        }
        Val::Option(value) => value.map_or(Value::Null, |value| to_json(*value)),
        Val::Variant(name, payload) => case(&name, payload),
        Val::Result(Ok(payload)) => case("ok", payload),
        Val::Result(Err(payload)) => case("err", payload),
        _ => Value::Null,
    }
}
