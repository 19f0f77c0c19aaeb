# Made by `make generate` from deploy/generator/rules. Edit it there.
apiVersion: 1
groups:
- name: r2monitor-models
  orgId: 1
  folder: r2monitor
  interval: 1m
  rules:
  - uid: r2monitorbias
    title: R2MonitorBias
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: B
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left () max by (namespace, job, model) (r2monitor_bias_tolerance)
          or 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} {{ if eq (print $labels.step) "coverage" }}misses its quantile by {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }}, being{{ else }}predicts {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }}{{ end }} too {{ if gt $values.A.Value 0.0 }}low{{ else }}high{{ end }}: a large or lasting bias.{{ if $values.B.Value }} Its tolerance is {{ printf (or (and (or (ge $values.B.Value 100.0) (le $values.B.Value -100.0)) "%.0f") "%.3g") $values.B.Value | reReplaceAll "^-" "" }}.{{ end }}{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorbias
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitormodestbias
    title: R2MonitorModestBias
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="modest_bias"})
          unless on (namespace, job, model) max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: B
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="modest_bias"})
          unless on (namespace, job, model) max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left () max by (namespace, job, model) (r2monitor_bias_tolerance)
          or 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="modest_bias"})
          unless on (namespace, job, model) max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="modest_bias"})
          unless on (namespace, job, model) max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="modest_bias"})
          unless on (namespace, job, model) max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 1h
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} {{ if eq (print $labels.step) "coverage" }}misses its quantile by {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }}, being{{ else }}predicts {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }}{{ end }} too {{ if gt $values.A.Value 0.0 }}low{{ else }}high{{ end }}.{{ if $values.B.Value }} Its tolerance is {{ printf (or (and (or (ge $values.B.Value 100.0) (le $values.B.Value -100.0)) "%.0f") "%.3g") $values.B.Value | reReplaceAll "^-" "" }}.{{ end }}{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitormodestbias
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorsegmentbias
    title: R2MonitorSegmentBias
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="segment_bias"})
          unless on (namespace, job, model) (max by (namespace, job, model) (r2monitor_finding{finding="modest_bias"}) or max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info))))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="segment_bias"})
          unless on (namespace, job, model) (max by (namespace, job, model) (r2monitor_finding{finding="modest_bias"}) or max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info))))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="segment_bias"})
          unless on (namespace, job, model) (max by (namespace, job, model) (r2monitor_finding{finding="modest_bias"}) or max by (namespace, job, model) (r2monitor_finding{finding="bias"} or (last_over_time(r2monitor_finding{finding="bias"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info))))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 1h
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} is biased in {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} of its segments, though not as a whole.{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorsegmentbias
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorlowr2
    title: R2MonitorLowR2
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="low_r2"} or (last_over_time(r2monitor_finding{finding="low_r2"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: B
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="low_r2"} or (last_over_time(r2monitor_finding{finding="low_r2"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left () max by (namespace, job, model) (r2monitor_rmse)
          or 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="low_r2"} or (last_over_time(r2monitor_finding{finding="low_r2"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="low_r2"} or (last_over_time(r2monitor_finding{finding="low_r2"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="low_r2"} or (last_over_time(r2monitor_finding{finding="low_r2"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} {{ if gt $values.A.Value 1.2 }}makes errors {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} times as large as usual{{ else }}has a score that is surely past its limit{{ end }}.{{ if $values.B.Value }} Its RMSE is {{ printf (or (and (or (ge $values.B.Value 100.0) (le $values.B.Value -100.0)) "%.0f") "%.3g") $values.B.Value | reReplaceAll "^-" "" }} in the worst window.{{ end }}{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorlowr2
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorgotworse
    title: R2MonitorGotWorse
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="worse"} or (last_over_time(r2monitor_finding{finding="worse"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: B
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="worse"} or (last_over_time(r2monitor_finding{finding="worse"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left () max by (namespace, job, model) (r2monitor_rmse)
          or 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="worse"} or (last_over_time(r2monitor_finding{finding="worse"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="worse"} or (last_over_time(r2monitor_finding{finding="worse"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="worse"} or (last_over_time(r2monitor_finding{finding="worse"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} has got much worse since its last page, or has a new fault.{{ if $values.B.Value }} Its RMSE is {{ printf (or (and (or (ge $values.B.Value 100.0) (le $values.B.Value -100.0)) "%.0f") "%.3g") $values.B.Value | reReplaceAll "^-" "" }} in the worst window.{{ end }}{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorgotworse
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorerrorsgrew
    title: R2MonitorErrorsGrew
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="errors_grew"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: B
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: B
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="errors_grew"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left () max by (namespace, job, model) (r2monitor_rmse)
          or 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="errors_grew"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="errors_grew"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="errors_grew"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 1h
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} makes errors {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} times as large as before.{{ if $values.B.Value }} Its RMSE is {{ printf (or (and (or (ge $values.B.Value 100.0) (le $values.B.Value -100.0)) "%.0f") "%.3g") $values.B.Value | reReplaceAll "^-" "" }} in the worst window.{{ end }}{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorerrorsgrew
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorworsethanmean
    title: R2MonitorWorseThanMean
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="worse_than_mean"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: D
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: D
        expr: |-
          0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="worse_than_mean"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
          + on (namespace, job, model) group_left (instance, dimension, segment) topk by (namespace, job, model) (1, r2monitor_segment_rank == 1)
          or on (namespace, job, model) 0 * ((max by (namespace, job, model, step) (r2monitor_finding{finding="worse_than_mean"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 1h
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} is surely worse than the mean label.{{ if $values.D.Value }} Its worst segment is {{ $values.D.Labels.dimension }}={{ $values.D.Labels.segment }}: http://{{ $values.D.Labels.instance }}/?model={{ with $values.D.Labels.model }}{{ . | urlquery }}{{ end }}&dimension={{ with $values.D.Labels.dimension }}{{ . | urlquery }}{{ end }}&segment={{ with $values.D.Labels.segment }}{{ . | urlquery }}{{ end }}{{ end }}'
      runbook_url: docs/runbooks.md#r2monitorworsethanmean
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorbrokeninput
    title: R2MonitorBrokenInput
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="broken_input"} or (last_over_time(r2monitor_finding{finding="broken_input"}[5m])
            unless on (namespace, job, instance) r2monitor_build_info)))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}critical{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }}: the input {{ $labels.step }} looks broken, and the predictions moved with it.'
      runbook_url: docs/runbooks.md#r2monitorbrokeninput
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorinputchanged
    title: R2MonitorInputChanged
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="odd_input"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }}: {{ $labels.step }} is far from its usual state.'
      runbook_url: docs/runbooks.md#r2monitorinputchanged
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorworsethanbaseline
    title: R2MonitorWorseThanBaseline
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="worse_than_baseline"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 1h
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} surely loses to its baseline, with {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} times its loss.
      runbook_url: docs/runbooks.md#r2monitorworsethanbaseline
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitornopredictions
    title: R2MonitorNoPredictions
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="no_predictions"})
          unless on (namespace, job, model) (r2monitor_model_info unless on (namespace, job, model, instance) r2monitor_finding{finding="no_predictions"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} has made no prediction for {{ humanizeDuration $values.A.Value }}.
      runbook_url: docs/runbooks.md#r2monitornopredictions
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitornolabels
    title: R2MonitorNoLabels
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="no_labels"})
          unless on (namespace, job, model) (r2monitor_model_info unless on (namespace, job, model, instance) r2monitor_finding{finding="no_labels"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} has had no labelled pair for {{ humanizeDuration $values.A.Value }}.
      runbook_url: docs/runbooks.md#r2monitornolabels
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorlatepairs
    title: R2MonitorLatePairs
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="late_pairs"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 30m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }} keeps getting pairs too old to be scored: {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} so far.'
      runbook_url: docs/runbooks.md#r2monitorlatepairs
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitornothingmatches
    title: R2MonitorNothingMatches
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="nothing_matches"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 30m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: 'Model {{ $labels.model }}: {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} labels in a row found no prediction.'
      runbook_url: docs/runbooks.md#r2monitornothingmatches
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitoridsreused
    title: R2MonitorIdsReused
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="reused_ids"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} has predictions ignored, as their ids are not new.
      runbook_url: docs/runbooks.md#r2monitoridsreused
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitoridsshared
    title: R2MonitorIdsShared
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (max by (namespace, job, model, step) (r2monitor_finding{finding="shared_ids"}))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: Model {{ $labels.model }} seems to be scored on another model's labels.
      runbook_url: docs/runbooks.md#r2monitoridsshared
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorrecordsexpiring
    title: R2MonitorRecordsExpiring
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (round(max by (namespace, job, model, side) (increase(r2monitor_join_expired_total[1d]))) >= 10
          unless max by (namespace, job, model, side) (increase(r2monitor_join_expired_total[1d]))
            <= on (namespace, job, model) group_left () 0.2 * (max by (namespace, job, model) (increase(r2monitor_join_predictions_total[1d]))
              or sum by (namespace, job) (max by (namespace, job, model) (increase(r2monitor_join_predictions_total[1d])))))
          * on (namespace, job, model) group_left (page) (
            max by (namespace, job, model, page) (last_over_time(r2monitor_model_info{page="true"}[5m]))
            or on (namespace, job, model) max by (namespace, job, model, page) (last_over_time(r2monitor_model_info[5m]))
            or max by (namespace, job) (r2monitor_build_info))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: '{{ if eq (print $$labels.page) "false" }}info{{ else }}warning{{ end }}'
    annotations:
      summary: '{{ if $labels.model }}Model {{ $labels.model }}: {{ end }}{{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} {{ $labels.side }}s expired unmatched in the last day.'
      runbook_url: docs/runbooks.md#r2monitorrecordsexpiring
      dashboard_url: '{{ externalURL }}d/r2monitor-model?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}&var-model={{ with $labels.model }}{{ . | urlquery }}{{ end }}'
- name: r2monitor-daemon
  orgId: 1
  folder: r2monitor
  interval: 1m
  rules:
  - uid: r2monitordown
    title: R2MonitorDown
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          (group by (namespace, job) (up{job=~".*r2monitor.*"}
            or last_over_time(r2monitor_build_info[1d]))
          unless on (namespace, job) up == 1)
          or absent(group by (namespace, job) (up{job=~".*r2monitor.*"}
            or last_over_time(r2monitor_build_info[1d])))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: No r2monitor answers{{ with $labels.job }} in job {{ . }}{{ end }}, so its models are unwatched.
      runbook_url: docs/runbooks.md#r2monitordown
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorreplicadown
    title: R2MonitorReplicaDown
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: up == 0 and on (namespace, job) r2monitor_build_info
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: r2monitor at {{ $labels.instance }} does not answer. Another replica does.
      runbook_url: docs/runbooks.md#r2monitorreplicadown
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorinputpaused
    title: R2MonitorInputPaused
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (namespace, job) (r2monitor_state_writable) == 0
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: critical
    annotations:
      summary: r2monitor takes no records in job {{ $labels.job }}, because it cannot write its state.
      runbook_url: docs/runbooks.md#r2monitorinputpaused
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorcheckpointfailing
    title: R2MonitorCheckpointFailing
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: increase(r2monitor_checkpoint_failures_total[15m]) > 0 or r2monitor_state_writable == 0
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: r2monitor at {{ $labels.instance }} failed to write its state.
      runbook_url: docs/runbooks.md#r2monitorcheckpointfailing
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorreloadfailed
    title: R2MonitorReloadFailed
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: r2monitor_config_last_reload_successful == 0
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: r2monitor at {{ $labels.instance }} refused its new config, and still runs the old one.
      runbook_url: docs/runbooks.md#r2monitorreloadfailed
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorrecordsrejected
    title: R2MonitorRecordsRejected
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, source, reason) (increase(r2monitor_records_rejected_total[1h])
            / ignoring (reason) group_left () increase(r2monitor_records_total[1h])) > 0.01
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: 'Source {{ $labels.source }}: {{ humanizePercentage $values.A.Value }} of the last hour''s records were rejected as {{ $labels.reason }}.'
      runbook_url: docs/runbooks.md#r2monitorrecordsrejected
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorsourcedown
    title: R2MonitorSourceDown
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: min by (namespace, job, source) (r2monitor_source_up) == 0
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 5m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: Source {{ $labels.source }} cannot be read.
      runbook_url: docs/runbooks.md#r2monitorsourcedown
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorsourcelagging
    title: R2MonitorSourceLagging
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: |-
          max by (namespace, job, source, unit) ((label_replace(r2monitor_source_lag_records, "unit", "records", "", "")
            or label_replace(r2monitor_source_lag_bytes, "unit", "bytes", "", ""))
          and ignoring (unit) (
            (r2monitor_source_lag_records > 10000 unless r2monitor_source_lag_records < 0.9 * r2monitor_source_lag_records offset 15m)
            or (r2monitor_source_lag_bytes > 10000000 unless r2monitor_source_lag_bytes < 0.9 * r2monitor_source_lag_bytes offset 15m)))
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 15m
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: Source {{ $labels.source }} is {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} {{ $labels.unit }} behind, and not catching up.
      runbook_url: docs/runbooks.md#r2monitorsourcelagging
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorsourcegap
    title: R2MonitorSourceGap
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: max by (namespace, job, source) (increase(r2monitor_source_gaps_total[1h])) > 0
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: Source {{ $labels.source }} lost records before they could be read.
      runbook_url: docs/runbooks.md#r2monitorsourcegap
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
  - uid: r2monitorjoinfull
    title: R2MonitorJoinFull
    condition: C
    data:
    - refId: A
      datasourceUid: prometheus
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: A
        expr: round(max by (namespace, job) (sum without (model) (increase(r2monitor_join_evicted_total[1h])))) > 0
        instant: true
        range: false
    - refId: C
      datasourceUid: __expr__
      relativeTimeRange:
        from: 600
        to: 0
      model:
        refId: C
        type: math
        expression: is_number($A) || is_inf($A)
    for: 0s
    noDataState: OK
    execErrState: Error
    labels:
      severity: warning
    annotations:
      summary: The join is at join_max_size, and dropped {{ printf (or (and (or (ge $values.A.Value 100.0) (le $values.A.Value -100.0)) "%.0f") "%.3g") $values.A.Value | reReplaceAll "^-" "" }} records early in the last hour.
      runbook_url: docs/runbooks.md#r2monitorjoinfull
      dashboard_url: '{{ externalURL }}d/r2monitor-daemon?var-job={{ with $labels.job }}{{ . | urlquery }}{{ end }}'
