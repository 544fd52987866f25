"""The papers' ablation ladders, trained for equal budgets and compared step by step."""
