package io.reliableamqp.tests.adoption;

import static org.assertj.core.api.Assertions.assertThat;

import io.reliableamqp.ReliableListener;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;

/** The IDE metadata and docs/settings.md say the same, about every setting. */
class SettingsManualTest {

    private static List<JsonNode> settings() throws IOException {
        List<JsonNode> ours = new ArrayList<>();
        for (var file : Collections.list(
                ReliableListener.class.getClassLoader().getResources("META-INF/spring-configuration-metadata.json"))) {
            try (InputStream metadata = file.openStream()) {
                new JsonMapper()
                        .readTree(metadata)
                        .path("properties")
                        .valueStream()
                        .filter(setting -> setting.get("name").asString().startsWith("reliable-amqp."))
                        .forEach(ours::add);
            }
        }
        return ours;
    }

    private static String defaultOf(JsonNode setting) {
        JsonNode value = setting.path("defaultValue");
        String text = value.isArray()
                ? value.valueStream().map(JsonNode::asString).collect(Collectors.joining(", "))
                : value.asString("");
        return text.isEmpty() ? "none" : "`" + text + "`";
    }

    @Test
    void everySettingHasADescriptionAndADefault() throws IOException {
        assertThat(settings()).hasSizeGreaterThan(20).allSatisfy(setting -> {
            String description = setting.path("description").asString("");
            assertThat(description).as("%s", setting).endsWith(".");
            if (!setting.has("defaultValue")
                    && !setting.get("type").asString().matches("java.util.(List|Set|Map)<.*")) {
                assertThat(description).as("%s", setting).contains("when not set");
            }
        });
    }

    @Test
    void theManualListsEverySettingWithItsDefaultAndDescription() throws IOException {
        List<String> rows = Files.readAllLines(Path.of("../../docs/settings.md")).stream()
                .filter(line -> line.startsWith("| `reliable-amqp."))
                .toList();

        assertThat(rows)
                .containsExactlyInAnyOrderElementsOf(settings().stream()
                        .map(setting -> "| `%s` | %s | %s |"
                                .formatted(
                                        setting.get("name").asString(),
                                        defaultOf(setting),
                                        setting.get("description").asString()))
                        .toList());
    }
}
