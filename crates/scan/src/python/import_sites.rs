//! Finds the places where the patch can add an import.

use ruff_python_ast::Stmt;
use ruff_python_ast::helpers::is_docstring_stmt;
use ruff_text_size::{Ranged, TextSize};

use super::Reader;

impl Reader<'_> {
    /// Line starts: before the first statement that may be preceded, and after each torch import.
    pub(super) fn find_import_sites(&mut self, module: &[Stmt]) {
        let is_future = |statement: &Stmt| {
            statement
                .as_import_from_stmt()
                .is_some_and(|import| import.module.as_deref() == Some("__future__"))
        };
        let mut follows_torch = false;
        for (index, statement) in module.iter().enumerate() {
            let must_lead = index == 0 && is_docstring_stmt(statement)
                || is_future(statement)
                || self.text(statement).starts_with("%%");
            let previous = index.checked_sub(1).map(|index| module[index].end());
            if !must_lead && (follows_torch || self.outline.import_sites.is_empty()) {
                let after_torch = previous.filter(|_| follows_torch).and_then(|end| self.next_line(end));
                let site = after_torch.filter(|&site| site <= statement.start()).unwrap_or(statement.start());
                if site == TextSize::new(0)
                    || self.code().as_bytes()[usize::from(site) - 1].is_ascii_control()
                {
                    self.outline.import_sites.push(site);
                }
            }
            let is_import = statement.is_import_stmt() || statement.is_import_from_stmt();
            follows_torch = is_import && self.text(statement).split([' ', '.', ',']).nth(1) == Some("torch");
        }
    }

    /// Not in notebooks, where the next line may belong to no cell.
    fn next_line(&self, offset: TextSize) -> Option<TextSize> {
        let rest = self.code().get(usize::from(offset)..).filter(|_| !self.is_notebook)?;
        Some(offset + TextSize::new(rest.find('\n')? as u32 + 1))
    }
}
