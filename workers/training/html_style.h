#pragma once

namespace peertrain::trainer {

// The style sheet of report.html, and of the charts in it.
inline constexpr char kReportStyle[] = R"(
:root { color-scheme: light dark; --page: #fff; --ink: #1c2330; --faint: #5f6b7a; --rule: #e1e5eb;
  --card: #f4f6f9; --main: #2563c9 }
@media (prefers-color-scheme: dark) {
  :root { --page: #15181e; --ink: #e4e8ee; --faint: #9aa5b4; --rule: #323945; --card: #1f242d;
    --main: #6ba1f5 }
}
body { max-width: 1120px; margin: 0 auto; padding: 24px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; print-color-adjust: exact }
h1 { margin: 0; font-size: 24px; overflow-wrap: anywhere }
h2 { margin: 32px 0 8px; font-size: 18px }
p { margin: 4px 0 10px; color: var(--faint) }
.figures, .charts { display: grid; gap: 12px; margin-top: 18px }
.figures { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.figures div { padding: 10px 14px; border-radius: 6px; background: var(--card); color: var(--faint) }
.figures b { display: block; font-size: 22px; color: var(--ink) }
.charts { grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); margin-top: 28px }
figure { margin: 0 }
figcaption { font-weight: 600 }
.key { margin-left: 10px; font-size: 13px; font-weight: 400; white-space: nowrap }
.key i { display: inline-block; width: 10px; height: 10px; margin-right: 4px; border-radius: 2px;
  background: currentColor }
svg { width: 100%; margin-top: 6px }
svg text { font-size: 11px; fill: var(--faint) }
svg circle { fill: currentColor }
svg .grid { stroke: var(--rule) }
svg .line { fill: none; stroke: currentColor; stroke-width: 1.2; stroke-linejoin: round }
svg .main .line { stroke-width: 2 }
svg .ring { fill: none; stroke: var(--ink); stroke-width: 1.5 }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 8px; border-bottom: 1px solid var(--rule); text-align: right;
  white-space: nowrap }
th { color: var(--faint); font-size: 13px }
.text { min-width: 10em; text-align: left; white-space: pre-wrap; overflow-wrap: anywhere }
.name { width: 1%; padding-right: 24px; text-align: left }
.all { font-weight: 600 }
.scroll { overflow-x: auto }
.bar { width: 36%; padding-left: 20px }
.bar div { display: flex; height: 12px; border-radius: 3px; overflow: hidden;
  background: var(--rule) }
.bar i { background: currentColor }
.advice { padding: 10px 14px; border-left: 4px solid #e08a1e; background: var(--card);
  color: var(--ink); overflow-wrap: anywhere }
.main, .compute { color: var(--main) }
.precision, .wait { color: #e08a1e }
.recall, .data { color: #2a9d78 }
.optimizer { color: #9a63cf }
.pause { color: #8d97a5 }
)";

}  // namespace peertrain::trainer
