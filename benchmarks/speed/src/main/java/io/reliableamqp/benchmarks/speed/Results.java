package io.reliableamqp.benchmarks.speed;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import tools.jackson.databind.json.JsonMapper;

/** The latest result of each row on each broker version, kept as files, so that rows can be measured in separate runs. */
final class Results {

    private final Path folder;

    Results(Path folder) throws IOException {
        this.folder = Files.createDirectories(folder);
    }

    void save(Result result) throws IOException {
        Path ofBroker = Files.createDirectories(folder.resolve(result.broker()));
        JsonMapper.shared().writeValue(ofBroker.resolve(result.row() + ".json"), result);
    }

    /** Writes a table and a chart for each broker version. */
    void report(List<Row> rows) throws IOException {
        List<Path> brokers;
        try (Stream<Path> entries = Files.list(folder)) {
            brokers = entries.filter(Files::isDirectory).toList();
        }
        for (Path broker : brokers) {
            Map<Row, Result> measured = new LinkedHashMap<>();
            for (Row row : rows) {
                Path file = broker.resolve(row.name() + ".json");
                if (Files.exists(file)) {
                    measured.put(row, JsonMapper.shared().readValue(file, Result.class));
                }
            }
            if (!measured.isEmpty()) {
                Files.writeString(broker.resolve("table.md"), Table.markdown(measured));
                Files.writeString(broker.resolve("chart.svg"), Chart.of(measured));
            }
        }
    }
}
