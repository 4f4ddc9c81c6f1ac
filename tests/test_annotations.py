"""From Python 3.14 a class's annotations are evaluated late, when its own names hide others."""

import ast
from pathlib import Path

import at_mcp


def hidden_names(declared):
    """Those that a class binds, and uses in an annotation too."""
    bound, annotations = set(), []
    for statement in declared.body:
        match statement:
            case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation):
                bound.add(name)
                annotations.append(annotation)
            case ast.Assign(targets=[ast.Name(id=name)]):
                bound.add(name)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                bound.add(statement.name)
                arguments = [each for each in ast.walk(statement.args) if isinstance(each, ast.arg)]
                annotations += [statement.returns, *(each.annotation for each in arguments)]
    used = [node for each in annotations if each for node in ast.walk(each)]
    return bound & {node.id for node in used if isinstance(node, ast.Name)}


def test_no_class_hides_a_name_that_its_annotations_use():
    hidden = [
        f"{path.name}: {node.name}.{name}"
        for path in Path(at_mcp.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef)
        for name in hidden_names(node)
    ]

    assert hidden == [], "qualify it, as in builtins.list"
