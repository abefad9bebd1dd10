package io.reliableamqp;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static com.tngtech.archunit.library.dependencies.SlicesRuleDefinition.slices;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import com.tngtech.archunit.library.dependencies.SliceAssignment;
import com.tngtech.archunit.library.dependencies.SliceIdentifier;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ArchitectureTest {

    /** Each package may use only those before it. */
    static final List<String> PACKAGES = Stream.of(
                    "",
                    ".support",
                    ".broker",
                    ".publish",
                    ".convert",
                    ".send",
                    ".deadletter",
                    ".handler",
                    ".listen",
                    ".schedule",
                    ".jdbc",
                    ".actuate",
                    ".autoconfigure")
            .map(name -> "io.reliableamqp" + name)
            .toList();

    static final JavaClasses LIBRARY = new ClassFileImporter()
            .withImportOption(new ImportOption.DoNotIncludeTests())
            .importPackages("io.reliableamqp");

    @Test
    void packagesDependOneWay() {
        classes().should().resideInAnyPackage(PACKAGES.toArray(String[]::new)).check(LIBRARY);
        for (int i = 1; i < PACKAGES.size(); i++) {
            noClasses()
                    .that()
                    .resideInAnyPackage(PACKAGES.subList(0, i).toArray(String[]::new))
                    .should()
                    .dependOnClassesThat()
                    .resideInAPackage(PACKAGES.get(i))
                    .check(LIBRARY);
        }
    }

    @Test
    void theListenerHasNoCircleOfClasses() {
        slices().assignedFrom(new SliceAssignment() {
                    @Override
                    public SliceIdentifier getIdentifierOf(JavaClass type) {
                        return type.getPackageName().endsWith(".listen")
                                ? SliceIdentifier.of(type.getName().split("[$]", -1)[0])
                                : SliceIdentifier.ignore();
                    }

                    @Override
                    public String getDescription() {
                        return "the top-level classes of listen";
                    }
                })
                .should()
                .beFreeOfCycles()
                .check(LIBRARY);
    }

    @Test
    void theListenerHasOneLockForItsStateAndOneForWriting() throws IOException {
        Pattern lock = Pattern.compile("synchronized|new \\w*(Lock|Semaphore)\\(");
        Map<String, Set<String>> locks = new TreeMap<>();
        try (Stream<Path> sources = Files.list(Path.of("src/main/java/io/reliableamqp/listen"))) {
            for (Path source : sources.toList()) {
                lock.matcher(Files.readString(source))
                        .results()
                        .forEach(found -> locks.computeIfAbsent(
                                        source.getFileName().toString(), name -> new TreeSet<>())
                                .add(found.group()));
            }
        }
        assertThat(locks).isEqualTo(Map.of("ListenerEvents.java", Set.of("synchronized", "new ReentrantLock(")));
    }

    @Test
    void theListenerUsesNoReflection() {
        noClasses()
                .that()
                .resideInAPackage("..listen")
                .should()
                .dependOnClassesThat()
                .resideInAPackage("java.lang.reflect..")
                .check(LIBRARY);
    }

    @Test
    void onlyTheWiringAndTheActuatorKnowSpringBoot() {
        noClasses()
                .that()
                .resideOutsideOfPackages("..autoconfigure", "..actuate")
                .should()
                .dependOnClassesThat()
                .resideInAPackage("org.springframework.boot..")
                .check(LIBRARY);
    }

    @Test
    void nothingUsesTheBootPackagesThatWereRenamed() {
        noClasses()
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage("org.springframework.boot.amqp..", "org.springframework.boot.rabbitmq..")
                .check(LIBRARY);
    }
}
