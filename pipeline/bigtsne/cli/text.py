"""`status` and `plan` as text."""

from typing import Any

from bigtsne.outputs.units import duration, size


def quality_line(quality: dict[str, float]) -> str:
    return f"KL {quality['kl']:.3f}, graph recall {quality['graph_recall']:.3f}, map recall {quality['recall']:.3f}"


def update_lines(status: dict[str, Any]) -> dict[str, str]:
    if not (update := status.get("update")):
        return {}
    counts = ", ".join(f"{update[name]:,} {name}" for name in ("kept", "changed", "added", "deleted"))
    same = not (update["changed"] or update["added"] or update["deleted"])
    lines = {"update": f"{'nothing changed' if same else 'rows'} since {update['parent']}: {counts}"}
    if update["refit_due"]:
        lines["drift"] = (
            f"since the last full fit {update['turnover']:,} rows came, went or changed, {update['unfamiliar']:,} of"
            " them of new kinds; the map has drifted enough to call for update --refit"
        )
    return lines


def status_text(status: dict[str, Any]) -> str:
    progress, graph = status["progress"], status.get("graph")
    lines = {"state": status["state"] + (f" ({progress['stage']}, {progress['fraction']:.0%})" if progress else "")}
    if status.get("error"):
        lines["error"] = status["error"]
    if slurm := status.get("slurm"):
        jobs = [f"{job} ({name})" for name, job in slurm["jobs"].items()] + [
            f"{job} (worker)" for job in slurm["workers"]
        ]
        lines |= {"error": slurm["error"]} if slurm["error"] else {}
        lines |= {"jobs": ", ".join(jobs), "logs": slurm["logs"]}
    if status["rows"] is not None:
        skipped = f", {status['skipped_rows']:,} skipped" if status["skipped_rows"] else ""
        lines["input"] = f"{status['input']}: {status['rows']:,} rows{skipped}, {status['columns']:,} columns"
        chosen = {name: value for name, value in status["settings"].items() if value is not None and value is not False}
        lines["settings"] = " ".join(f"{name}={value}" for name, value in chosen.items())
    if graph:
        lines["graph"] = f"{graph['neighbors']} neighbours a row ({graph['engine']}), {graph['weights']} weights"
    if graph and graph["sigma"]:
        figures = ", ".join(f"{name} {value:.4g}" for name, value in graph["sigma"].items())
        lines["sigma"] = f"{figures}; {graph['rows_off_perplexity']:,} rows missed the perplexity"
    lines |= update_lines(status)
    if status["quality"]:
        lines["quality"] = quality_line(status["quality"])
    for stage in status["stages"]:
        if stage["seconds"]:
            lines[stage["name"]] = f"{duration(stage['seconds']):>8}  {size(stage['peak_bytes']):>9}"
    return "\n".join(f"{name:<11} {text}" for name, text in lines.items())


def plan_text(plan: dict[str, Any]) -> str:
    rows = [("stage", "memory", "disk", "files", "tasks", "time")] + [
        (
            s["name"],
            size(s["peak_bytes"]),
            size(s["disk_bytes"]),
            f"{s['files']:,}",
            f"{s['tasks']:,}",
            duration(s["seconds"]),
        )
        for s in (*plan["stages"], {**plan, "name": "whole run"})
    ]
    return "\n".join(
        [
            f"Forecast for {plan['rows']:,} rows and {plan['columns']:,} columns on {plan['threads']} threads:",
            *(f"{row[0]:<11}" + "".join(f"{cell:>11}" for cell in row[1:]) for row in rows),
            f"On a cluster, ask for workers with {size(plan['worker_bytes_per_thread'])} a thread, and one large worker"
            f" with many cores and {size(plan['optimizer_bytes'])}.",
            f"With as little as {size(plan['optimizer_least_bytes'])}, it streams P from the run, more slowly.",
            *([f"As it stands, {plan['problem']}"] if plan["problem"] else []),
        ]
    )
