// Grafana's own types, narrowed so that a panel's `type` decides its options and field settings.
import type { AnnotationQuery, Dashboard, FieldConfig, Panel } from "@grafana/schema";
import type * as stat from "./node_modules/@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "./node_modules/@grafana/schema/dist/types/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "./node_modules/@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON holds an enum's value, which TypeScript does not take for the enum.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

type Settings<Custom> = Omit<FieldConfig, "custom"> & { custom?: Partial<Custom> };
type ById<Custom> = Omit<FieldConfig, "custom"> & {
  [K in keyof Custom as `custom.${K & string}`]: Custom[K];
};
type Property<All> = { [K in keyof All]-?: { id: K; value: All[K] } }[keyof All];

type PanelOf<Type, Options, Custom> = Omit<Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Partial<Options>;
  fieldConfig: {
    defaults: Settings<Custom>;
    overrides: {
      matcher: { id: "byName" | "byFrameRefID"; options: string };
      properties: Property<ById<Custom>>[];
    }[];
  };
};

export type Checked = Json<
  Omit<Dashboard, "panels" | "annotations"> & {
    // The schema leaves out what the Prometheus data source adds to an annotation.
    annotations: { list: (AnnotationQuery & Record<"expr" | "titleFormat" | "tagKeys", string>)[] };
    panels: (
      | PanelOf<"stat", stat.Options, {}>
      | PanelOf<"table", table.Options, table.FieldConfig>
      | PanelOf<"timeseries", timeseries.Options, timeseries.FieldConfig>
    )[];
  }
>;
