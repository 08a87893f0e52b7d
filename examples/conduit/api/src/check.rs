//! What a field may hold. Each problem reads on from the field's name.

pub type Check = Result<(), String>;

pub fn that(holds: bool, problem: &str) -> Check {
    if holds { Ok(()) } else { Err(problem.into()) }
}

pub fn at_most(text: &str, most: usize) -> Check {
    let problem = format!("is too long (at most {most} characters)");
    that(text.chars().count() <= most, &problem)
}

/// Any number of lines, not all of them blank.
pub fn text(text: &str, most: usize) -> Check {
    that(!text.trim().is_empty(), "can't be blank")?;
    at_most(text, most)?;
    let is_odd = |c: char| c.is_control() && !"\t\r\n".contains(c);
    that(!text.contains(is_odd), "can't have control characters")
}

pub fn line(line: &str, most: usize) -> Check {
    text(line, most)?;
    that(!line.contains(['\r', '\n']), "must be one line")
}
