package io.reliableamqp.benchmarks.speed;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("slow")
class BenchTest {

    @Test
    void measuresARowAndDrawsIt(@TempDir Path out) throws Exception {
        Options options = Options.parse(
                "end-to-end", "--only", "reliable,bare", "--rounds", "1", "--scale", "0.05", "--out", out.toString());

        assertThat(Bench.run(options.choose(Bench.rows()), options)).isTrue();

        try (Stream<Path> entries = Files.list(out)) {
            Path ofBroker = entries.filter(Files::isDirectory).findFirst().orElseThrow();
            assertThat(ofBroker.resolve("table.md")).content().contains("`end-to-end`", "x bare client");
            assertThat(ofBroker.resolve("chart.svg")).content().contains(">reliable-amqp<", ">bare client<");
        }
    }

    @Test
    void aDuplicateDoesNotMakeUpForALoss() {
        Work work = new Work(new Load());
        List.of(0, 2, 2).forEach(number -> work.handle(work.payload(number, 0)));

        assertThatIllegalStateException().isThrownBy(() -> work.check(3));
    }

    @Test
    void refusesAnUnknownRow() {
        assertThatIllegalArgumentException()
                .isThrownBy(() -> Options.parse("sned-64").choose(Bench.rows()))
                .withMessageContaining("sned-64");
    }
}
