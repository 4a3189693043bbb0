import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/** Reads envelopes with Kafka's JsonConverter. Prints each one's Java values, and then the converter's own envelope. */
class Convert {
    public static void main(String[] arguments) throws Exception {
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", "true"), false);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            SchemaAndValue read = converter.toConnectData("topic", line.getBytes(StandardCharsets.UTF_8));
            StringBuilder values = new StringBuilder();
            for (Field field : read.schema().fields()) {
                values.append(show(((Struct) read.value()).get(field))).append('|');
            }
            System.out.write((values + "\n").getBytes(StandardCharsets.UTF_8));
            System.out.write(converter.fromConnectData("topic", read.schema(), read.value()));
            System.out.println();
        }
    }

    static String show(Object value) {
        if (value instanceof java.util.Date date) return date.toInstant().toString();
        if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
        return value == null ? "null" : value.getClass().getSimpleName() + " " + value;
    }
}
