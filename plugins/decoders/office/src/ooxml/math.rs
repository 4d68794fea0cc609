//! Office's formulas, as TeX.

use crate::xml::Element;

pub fn formula(math: &Element) -> String {
    format!("${}$", tex(math).trim())
}

fn tex(element: &Element) -> String {
    let part = |name| element.child(name).map(tex).unwrap_or_default();
    let parts = |of: &Element, name, separator: &str| {
        of.all(name).map(tex).collect::<Vec<_>>().join(separator)
    };
    let settings = element.children().find(|child| child.name().ends_with("Pr"));
    let sign = |name, default: &'static str| {
        settings.and_then(|all| all.setting(name)).unwrap_or(default.into())
    };
    let script = |mark: &str, name| match part(name) {
        script if script.is_empty() => script,
        script => format!("{mark}{{{script}}}"),
    };
    match element.name() {
        "t" => element.text().into_owned(),
        "del" => String::new(),
        "f" if sign("type", "") == "noBar" => format!("{{{} \\atop {}}}", part("num"), part("den")),
        "f" => format!("\\frac{{{}}}{{{}}}", part("num"), part("den")),
        "sSup" | "sSub" | "sSubSup" => part("e") + &script("_", "sub") + &script("^", "sup"),
        "sPre" => format!("{{}}{}{}{}", script("_", "sub"), script("^", "sup"), part("e")),
        "rad" => match part("deg").as_str() {
            "" => format!("\\sqrt{{{}}}", part("e")),
            degree => format!("\\sqrt[{degree}]{{{}}}", part("e")),
        },
        "nary" => format!(
            "{}{}{} {}",
            sign("chr", "∫"),
            script("_", "sub"),
            script("^", "sup"),
            part("e")
        ),
        "d" => [
            &*sign("begChr", "("),
            &parts(element, "e", &sign("sepChr", "|")),
            &sign("endChr", ")"),
        ]
        .concat(),
        "func" => format!("{} {}", part("fName"), part("e")),
        "limLow" => part("e") + &script("_", "lim"),
        "limUpp" => part("e") + &script("^", "lim"),
        "acc" => part("e") + &sign("chr", "\u{302}"),
        "bar" => format!("\\overline{{{}}}", part("e")),
        "eqArr" => parts(element, "e", " \\\\ "),
        "mr" => parts(element, "e", " & "),
        "m" if element.child("mr").is_some() => {
            format!("\\begin{{matrix}}{}\\end{{matrix}}", parts(element, "mr", " \\\\ "))
        }
        "oMathPara" => parts(element, "oMath", " \\\\ "),
        _ => element.children().map(tex).collect(),
    }
}
