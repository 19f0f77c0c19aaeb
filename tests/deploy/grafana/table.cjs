// Reads a table panel and Prometheus's answers to its queries. Prints its rows as Grafana would show them.
const { window } = new (require("jsdom").JSDOM)("", { url: "http://localhost/" });
Object.assign(globalThis, { window, document: window.document, navigator: window.navigator });
const grafana = require("@grafana/data");
const { lastValueFrom } = require("rxjs");

// As Grafana's Prometheus data source lays out an instant query in the format "table".
function frame(refId, series) {
  const labels = [...new Set(series.flatMap((one) => Object.keys(one.metric)))].sort();
  const field = (name, type, value) => ({ name, type, config: {}, values: series.map(value) });
  return grafana.toDataFrame({
    refId,
    fields: [
      field("Time", "time", () => 0),
      ...labels.map((name) => field(name, "string", (one) => one.metric[name] ?? "")),
      field(`Value #${refId}`, "number", (one) => Number(one.value[1])),
    ],
  });
}

async function main({ panel, answers }) {
  grafana.standardTransformersRegistry.setInit(() =>
    [grafana.standardTransformers.mergeTransformer, grafana.standardTransformers.organizeFieldsTransformer].map(
      (one) => ({ id: one.id, name: one.name, transformation: () => Promise.resolve(one) }),
    ),
  );
  const frames = Object.entries(answers).filter(([, series]) => series.length);
  const tables = await lastValueFrom(
    grafana.transformDataFrame(panel.transformations, frames.map((one) => frame(...one))),
  );
  if (tables.length !== 1) throw new Error(`The queries made ${tables.length} tables.`);
  const [table] = tables;
  const theme = grafana.createTheme();
  const names = table.fields.map((field) => grafana.getFieldDisplayName(field, table));
  for (const field of table.fields) {
    field.config = { ...panel.fieldConfig.defaults, ...field.config };
    field.display = grafana.getDisplayProcessor({ field, theme });
  }
  const rows = Array.from({ length: table.length }, (_, rowIndex) => {
    // Links are filled in from this, too.
    const shown = grafana.getFieldDisplayValuesProxy({ frame: table, rowIndex });
    return Object.fromEntries(names.map((name, index) => [name, shown[index].text]));
  });
  console.log(JSON.stringify(rows));
}

main(JSON.parse(require("fs").readFileSync(0, "utf8")));
